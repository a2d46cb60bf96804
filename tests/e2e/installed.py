"""What the tests of an installed cuvet share."""

import os

from launcher import call

NOBODY = 65534


def succeed(*words, **options):
    done = call(*words, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def ordinary_user(folder):
    """The options with which `call` runs a command as a user who has only a new home in this folder."""
    home = folder / "home"
    home.mkdir()
    options = {"cwd": home, "env": {"HOME": str(home), "CUVET_CACHE": "", "XDG_CACHE_HOME": ""}}
    if os.geteuid() == 0:
        os.chown(home, NOBODY, NOBODY)
        options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    return options
