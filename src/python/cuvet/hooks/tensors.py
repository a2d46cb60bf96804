"""Finds the program's variable that holds the tensor or array at an address, for a finding that is being worded.

The checker calls this on a thread of its own. It runs no code of the user's, and makes no CUDA call.
"""

import contextlib
import ctypes
import gc
import inspect
import itertools
import math
import sys
import threading
from collections import deque
from collections.abc import Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

from .. import native
from ..user_code import is_users_file

_MOST_OBJECTS = 50_000
_MOST_MEMBERS = 1000
_DEEPEST_PATH = 8
_MEMBERS_OF_TORCH_MODULE = ("_parameters", "_buffers", "_modules")


class Array(NamedTuple):
    package: str
    address: int
    type: str
    element_bytes: int
    is_row_major: bool
    extents: tuple[int, ...]

    @property
    def size_bytes(self) -> int:
        return self.element_bytes * math.prod(self.extents)


def _as_array(unknown: object) -> Array | None:
    value: Any = unknown
    kind = type(value)
    package = str(kind.__module__).partition(".")[0]
    if package == "torch" and kind.__name__ in ("Tensor", "Parameter"):
        name = str(value.dtype).removeprefix("torch.")
        return Array(package, value.data_ptr(), name, value.element_size(), value.is_contiguous(), tuple(value.shape))
    if package == "cupy" and kind.__name__ == "ndarray":
        return Array(package, value.data.ptr, value.dtype.name, value.itemsize, value.flags.c_contiguous, value.shape)
    names = ("__cuda_array_interface__", "__array_interface__") if package in ("numba", "numpy", "warp") else ()
    for interface in (getattr(value, name) for name in names if hasattr(kind, name)):
        element = sys.modules["numpy"].dtype(interface["typestr"])
        extents, address = tuple(interface["shape"]), interface["data"][0]
        dense = tuple(element.itemsize * math.prod(extents[axis + 1 :]) for axis in range(len(extents)))
        return Array(
            package, address, element.name, element.itemsize, interface.get("strides") in (None, dense), extents
        )
    return None


def _members(name: str, value: object) -> Iterator[tuple[str, object]]:
    if type(value) is list or type(value) is tuple:
        yield from ((f"{name}[{index}]", item) for index, item in enumerate(value[:_MOST_MEMBERS]))
    elif type(value) is dict:
        items = list(itertools.islice(value.items(), _MOST_MEMBERS))
        yield from ((f"{name}[{key!r}]", item) for key, item in items if type(key) in (str, int))
    elif not issubclass(type(value), type | ModuleType | FunctionType):
        for attribute, member in list(object.__getattribute__(value, "__dict__").items()):
            if attribute in _MEMBERS_OF_TORCH_MODULE:
                for key, item in list(member.items()):
                    yield f"{name}[{key}]" if key.isdigit() else f"{name}.{key}", item
            elif not attribute.startswith("__"):
                yield f"{name}.{attribute}", member


def _locals_of(frame: FrameType) -> list[tuple[str, object]]:
    snapshot = frame.f_locals
    variables = list(snapshot.items())
    # Before Python 3.13 the frame keeps that copy, which would keep its tensors alive. It is emptied unless the
    # program or a debugger has it too: the references are the frame's, this function's and the argument.
    is_copy = type(snapshot) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_copy and frame.f_trace is None and sys.getrefcount(snapshot) == 3:
        for name in (*frame.f_code.co_varnames, *frame.f_code.co_cellvars, *frame.f_code.co_freevars):
            snapshot.pop(name, None)
    return variables


def _variables() -> list[tuple[str, object]]:
    """Those of the user's frames in every thread, the outermost first."""
    frames = []
    threads = sys._current_frames()
    del threads[threading.get_ident()]  # a cycle through this frame would keep the program's tensors alive
    for innermost in threads.values():
        frame: FrameType | None = innermost
        while frame is not None:
            frames.append(frame)
            frame = frame.f_back
    users = [frame for frame in reversed(frames) if is_users_file(frame.f_code.co_filename)]
    variables = [variable for frame in users for variable in _locals_of(frame)]
    for namespace in {id(frame.f_globals): frame.f_globals for frame in users}.values():
        variables += list(namespace.items())
    return [(name, value) for name, value in variables if name.isidentifier() and not name.startswith("__")]


def _arrays() -> Iterator[tuple[str, Array]]:
    """With the shortest paths first."""
    waiting = deque((name, value, 0) for name, value in _variables())
    seen = {}  # it keeps each object alive, so that no other gets its id
    for _ in range(_MOST_OBJECTS):
        if not waiting:
            return
        name, value, depth = waiting.popleft()
        # Objects come in all states, such as a tensor without storage, or one that has no attributes.
        with contextlib.suppress(Exception):
            if array := _as_array(value):
                yield name, array
                if array.package == "torch" and value.is_leaf and value.grad is not None:  # type: ignore[attr-defined]
                    waiting.append((f"{name}.grad", value.grad, depth + 1))  # type: ignore[attr-defined]
            elif depth < _DEEPEST_PATH and id(value) not in seen:
                seen[id(value)] = value
                waiting.extend((path, member, depth + 1) for path, member in _members(name, value))


def find(address: int, size_bytes: int, likely_name: str) -> str:
    """The name on a line, and then the fields that `read_answer` in the checker expects. Empty if there is none."""
    best = None
    for name, array in _arrays():
        if array.address != address or size_bytes not in (0, array.size_bytes):
            continue
        if best is None or name == likely_name or array.size_bytes > best[1].size_bytes:
            best = name, array
        if name == likely_name:
            break
    if best is None:
        return ""
    name, array = best
    fields = (array.package, array.type, array.element_bytes, int(array.is_row_major), *array.extents)
    return f"{name}\n{' '.join(map(str, fields))}"


def _search(address: int, size_bytes: int, likely_name: bytes, answer: int, room: int) -> None:
    collects = gc.isenabled()
    gc.disable()  # a collection could free a tensor, which would wait for the finding
    try:
        text = find(address, size_bytes, likely_name.decode(errors="replace")).encode(errors="replace")
        if len(text) <= room:
            ctypes.memmove(answer, text, len(text))
    finally:
        if collects:
            gc.enable()


_callback = native.TensorSearch(_search)


def install(module: ModuleType) -> None:
    native.set_tensor_search(_callback)
