"""Runs the launcher that was installed with this package, whether or not its folder is in PATH."""

import os
import signal
import sys

# Python ignores these, and the checked program would inherit that.
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)

folder = os.path.dirname(os.path.abspath(__file__))
# The prefix is up to three folders above site-packages. With `pip install --target` it is that folder itself.
for _ in range(4):
    folder = os.path.dirname(folder)
    if os.path.isdir(os.path.join(folder, "lib", "cuvet")):
        os.execv(os.path.join(folder, "bin", "cuvet"), ["cuvet", *sys.argv[1:]])
sys.exit("cuvet: its launcher is not where pip should have put it; install cuvet again")
