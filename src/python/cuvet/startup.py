"""Installs each hook when the program has imported the module that it is for.

The checker runs this file in the middle of the interpreter's first import, so until a hook is due it imports nothing.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.abc import Loader
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# The program's module, and the modules in hooks/ whose `install` gets it.
HOOKS = {
    "_pytest.config": ["pytest_plugin"],
    "cupy": ["tensors"],
    "cupy.cuda.compiler": ["cupy_sources"],
    "cupy.cuda.memory_hook": ["cupy_pool"],
    "numba.cuda.dispatcher": ["numba_lines", "tensors"],
    "torch": ["tensors", "torch_backward"],
    "torch.utils.cpp_extension": ["torch_extensions"],
    "warp": ["tensors"],
}
PACKAGE = "_cuvet"


def load(name: str) -> "ModuleType":
    """A module of this package. No bytecode is written, since the folder is an installation's."""
    import importlib.util

    wrote_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        if PACKAGE not in sys.modules:
            spec = importlib.util.spec_from_file_location(PACKAGE, __file__.rpartition("/")[0] + "/__init__.py")
            assert spec is not None
            sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
        return importlib.import_module(f"{PACKAGE}.{name}")
    finally:
        sys.dont_write_bytecode = wrote_none


def install_hooks(name: str, module: "ModuleType") -> None:
    for hook in HOOKS[name]:
        try:
            load(f"hooks.{hook}").install(module)
        except Exception as error:  # another version of the framework must run all the same
            list_failure(name, error)


def list_failure(name: str, error: Exception) -> None:
    try:
        native = load("native")
    except ImportError:  # an interpreter without ctypes
        print(f"cuvet: cannot hook into `{name}`: {error}", file=sys.stderr)
    else:
        native.list_failed_hook(name.encode(), f"{type(error).__name__}: {error}".encode(errors="replace"))


class HookingLoader:
    """Stands for a module's loader until the module runs."""

    def __init__(self, spec: "ModuleSpec", loader: "Loader") -> None:
        self._spec, self._loader = spec, loader

    def __getattr__(self, name: str) -> object:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: "ModuleType") -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        install_hooks(self._spec.name, module)


class ImportWatcher:
    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in HOOKS or target is not None or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is None:
                continue
            # Numba's finder asks all the others, this one among them.
            if spec.loader and hasattr(spec.loader, "exec_module") and not isinstance(spec.loader, HookingLoader):
                spec.loader = HookingLoader(spec, spec.loader)  # type: ignore[assignment]
            return spec
        return None


if __name__ == "_cuvet_startup":
    # A new list, since the import that is under way goes through the old one.
    sys.meta_path = [ImportWatcher(), *sys.meta_path]
