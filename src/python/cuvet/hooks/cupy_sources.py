"""CuPy compiles kernels from strings, which findings are traced back to."""

import functools
from types import ModuleType

from ..user_code import announce_users_files


def install(module: ModuleType) -> None:
    compile_module = module._compile_module_with_cache

    @functools.wraps(compile_module)
    def announcing(*arguments: object, **keywords: object) -> object:
        announce_users_files()
        return compile_module(*arguments, **keywords)

    vars(module)["_compile_module_with_cache"] = announcing
