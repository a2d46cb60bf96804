"""Tells the user's Python from that of the standard library and of installed packages."""

import os
import sys
from types import ModuleType

from . import native

_NOT_THE_USERS = ("/site-packages/", "/dist-packages/", "/lib/python3.", "/lib64/python3.", os.path.dirname(__file__))
_modules_seen: set[str] = set()


def is_users_file(path: str) -> bool:
    return not path.startswith("<frozen") and not any(part in path for part in _NOT_THE_USERS)


def announce_users_files() -> None:
    """Tells the checker which files may have the source of a kernel in a string."""
    for name in sys.modules.copy().keys() - _modules_seen:
        _modules_seen.add(name)
        module = sys.modules.get(name)
        path = vars(module).get("__file__") if type(module) is ModuleType else None
        if isinstance(path, str) and path.endswith(".py") and is_users_file(path):
            native.add_source_file(os.fsencode(os.path.abspath(path)))
