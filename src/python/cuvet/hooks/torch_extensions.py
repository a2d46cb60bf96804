"""Builds the extensions that `load` and `load_inline` compile with line information, in a folder of cuvet's.

-lineinfo also keeps a kernel's PTX inside its machine code, whatever TORCH_CUDA_ARCH_LIST says. Neither it nor -g1
changes the code. The user's own build stays as it is, so neither has to be made again after the other.
"""

import functools
import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from types import ModuleType

from ..user_code import announce_users_files

_KEEP_DEVICE_LINES = {"-lineinfo", "--generate-line-info", "-G", "--device-debug"}


def _has_host_lines(flags: Iterable[str]) -> bool:
    return any(
        flag in ("-g", "-g1", "-g2", "-g3", "--debug") or flag.startswith(("-ggdb", "-gdwarf")) for flag in flags
    )


def _words(flags: Iterable[str]) -> list[str]:
    return [word for flag in flags for word in flag.split()]


def _build_folder(root: str, name: str, users_folder: object) -> str:
    """One for each of the user's, in each installation of Python."""
    identity = (sys.prefix, sys.version, users_folder and os.path.abspath(str(users_folder)))
    folder = os.path.join(root, f"{name}-{hashlib.sha256(ascii(identity).encode()).hexdigest()[:8]}")
    os.makedirs(folder, exist_ok=True)
    return folder


def _with_lines(load: Callable[..., object], root: str) -> Callable[..., object]:
    signature = inspect.signature(load)
    if missing := {"name", "extra_cflags", "extra_cuda_cflags", "build_directory"} - signature.parameters.keys():
        raise TypeError(f"{load.__name__} has no parameter {min(missing)}")

    @functools.wraps(load)
    def load_with_lines(*arguments: object, **keywords: object) -> object:
        announce_users_files()
        call = signature.bind(*arguments, **keywords)
        given = call.arguments
        host, device = list(given.get("extra_cflags") or []), list(given.get("extra_cuda_cflags") or [])
        # Other flags would make PyTorch replace the user's precompiled header.
        given["extra_cflags"] = host + ["-g1"] * (not _has_host_lines(_words(host)) and not given.get("use_pch"))
        given["extra_cuda_cflags"] = (
            device
            + ["-lineinfo"] * _KEEP_DEVICE_LINES.isdisjoint(_words(device))
            + ["-Xcompiler=-g1"] * (not _has_host_lines(_words(device)))
        )
        users_folder = given.get("build_directory")
        if users_folder:  # it may hold headers for the sources that `load_inline` writes there
            given["extra_include_paths"] = [*(given.get("extra_include_paths") or []), os.fspath(users_folder)]
        given["build_directory"] = _build_folder(
            root, given["name"], users_folder or os.environ.get("TORCH_EXTENSIONS_DIR")
        )
        return load(*call.args, **call.kwargs)

    return load_with_lines


def install(module: ModuleType) -> None:
    if root := os.environ.get("CUVET_TORCH_EXTENSIONS"):
        for name in ("load", "load_inline"):
            setattr(module, name, _with_lines(getattr(module, name), root))
