"""A backward pass runs on threads that have no Python frames, so the checker is told which thread waits for it."""

import ctypes
from types import BuiltinMethodType, ModuleType


def install(module: ModuleType) -> None:
    watch = ctypes.PyDLL(None)["cuvet_python_watch_backward"]  # it keeps the GIL
    watch.restype = ctypes.c_bool
    method = module.autograd.Variable._execution_engine.run_backward
    if not isinstance(method, BuiltinMethodType) or not watch(ctypes.py_object(method)):
        raise TypeError("its autograd engine is not called in the usual way")
