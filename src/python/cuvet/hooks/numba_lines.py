"""Numba gives NVVM no source lines unless a kernel asks for them, and has no setting that asks for all kernels."""

import functools
from types import ModuleType


def install(module: ModuleType) -> None:
    construct = module.CUDADispatcher.__init__

    @functools.wraps(construct)
    def with_lines(self: object, *arguments: object, **keywords: object) -> None:
        construct(self, *arguments, **keywords)
        options = getattr(self, "targetoptions", None)
        if isinstance(options, dict) and not options.get("debug"):
            options["lineinfo"] = True

    module.CUDADispatcher.__init__ = with_lines
