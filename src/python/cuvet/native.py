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


TensorSearch = ctypes.CFUNCTYPE(
    None, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t
)

add_source_file = function("cuvet_python_add_source_file", None, ctypes.c_char_p)
set_tensor_search = function("cuvet_python_set_tensor_search", None, TensorSearch)
take_findings = function("cuvet_python_take_findings", ctypes.c_char_p, ctypes.c_void_p)
list_failed_hook = function("cuvet_python_list_failed_hook", None, ctypes.c_char_p, ctypes.c_char_p)
