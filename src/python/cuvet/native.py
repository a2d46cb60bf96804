"""The functions that libcuvet.so offers to this package."""

import ctypes
from collections.abc import Callable
from typing import Any

# A call releases the GIL, so it may wait for a lock of the checker's.
_checker = ctypes.CDLL(None)


def function(name: str, result: type | None, *parameters: type) -> Callable[..., Any]:
    found = _checker[name]
    found.restype = result
    found.argtypes = parameters
    return found


list_failed_hook = function("cuvet_python_list_failed_hook", None, ctypes.c_char_p, ctypes.c_char_p)
