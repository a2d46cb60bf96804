"""Tells the checker of each array that a memory pool of CuPy's hands out or takes back.

CuPy keeps its memory hooks for each thread, and a thread that lacked cuvet's would reuse memory that counts as freed.
So the two functions through which the pool asks for the hooks are replaced, before the pool's module binds them.
"""

import ctypes
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..native import function

SIGNATURES = {
    "_has_memory_hooks": b"int (int __pyx_skip_dispatch)",
    "get_memory_hooks": b"PyObject *(int __pyx_skip_dispatch)",
}


def python_function(name: str, result: type | None, *parameters: type) -> Callable[..., Any]:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def make_hook(module: ModuleType) -> object:
    allocate = function("cuvet_cupy_allocate", None, ctypes.c_void_p, ctypes.c_size_t)
    free = function("cuvet_cupy_free", None, ctypes.c_void_p)

    def malloc_postprocess(_hook: object, mem_ptr: int, size: int, **_: int) -> None:
        allocate(mem_ptr, size)

    def free_preprocess(_hook: object, mem_ptr: int, **_: int) -> None:
        free(mem_ptr)

    methods = {"malloc_postprocess": malloc_postprocess, "free_preprocess": free_preprocess}
    return type("CuvetHook", (module.MemoryHook,), methods)()


def install(module: ModuleType) -> None:
    exported = getattr(module, "__pyx_capi__", {})
    signature_of = python_function("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
    if any(name not in exported or signature_of(exported[name]) != wanted for name, wanted in SIGNATURES.items()):
        function("cuvet_cupy_unseen", None, ctypes.c_char_p)(b"cuvet does not know the hooks of this version of CuPy")
        return
    own = {"cuvet": make_hook(module)}
    programs_hooks, is_finalizing = module.get_memory_hooks, sys.is_finalizing

    def all_hooks(_: int) -> object:
        if is_finalizing():
            return {}
        others = programs_hooks()
        return {**others, **own} if others else own

    replacements = {
        "_has_memory_hooks": ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int)(lambda _: 1),
        "get_memory_hooks": ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_int)(all_hooks),
    }
    # Arrays are freed to the very end, when this module is gone.
    keep = python_function("Py_IncRef", None, ctypes.py_object)
    new_capsule = python_function("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    for name, replacement in replacements.items():
        kept = (replacement, SIGNATURES[name])
        keep(kept)
        exported[name] = new_capsule(ctypes.cast(replacement, ctypes.c_void_p), SIGNATURES[name], None)
