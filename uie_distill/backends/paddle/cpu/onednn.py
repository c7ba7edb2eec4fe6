"""The C interface of the oneDNN library that Paddle's x86 wheels ship. The constants are from oneDNN 3's dnnl_types.h."""

import ctypes
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from ctypes import byref, c_int64, c_void_p
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import paddle

FLOAT32 = np.dtype(np.float32)
BFLOAT16 = np.dtype(np.uint16)  # NumPy has no bfloat16, so this holds its bits
BFLOAT16_ONE = 0x3F80

_DATA_TYPES = {BFLOAT16: 2, FLOAT32: 3}
_OUT_OF_MEMORY = 1
_CPU_ENGINE = 1
_IN_ORDER_STREAM = 1
_ANY_FORMAT = 1
_QUERY_ARGUMENT_LAYOUT = 255
_ISA_AVX512_BFLOAT16 = 0xE7  # a bit mask, which the instruction sets with AMX include
_MAX_PRIMITIVE_COUNT = 4096  # for each thread
_Dimensions = c_int64 * 12

type CArgument = int | ctypes._CData | ctypes._CArgObject | None
type Arrays = Mapping[int, np.ndarray | PackedMatrix]  # by role
type Layouts = Mapping[int, Handle]  # memory descriptors, by role


class Role(IntEnum):
    """What an argument of a primitive is."""

    SOURCE = 1
    SECOND_SOURCE = 2
    DESTINATION = 17
    WEIGHTS = 33
    BIAS = 41
    MEAN = 49
    VARIANCE = 50
    SCALE = 51
    SHIFT = 52
    SOURCE_GRADIENT = 129
    DESTINATION_GRADIENT = 145
    SCALE_GRADIENT = 255
    SHIFT_GRADIENT = 256


class OneDnnError(RuntimeError):
    pass


@cache
def load_library() -> ctypes.CDLL:
    """Raise OSError if the wheel has no oneDNN 3 under its Linux name."""
    library = ctypes.CDLL(str(Path(paddle.__file__).parent / "libs" / "libdnnl.so.3"))
    library.dnnl_primitive_desc_query_md.restype = c_void_p
    library.dnnl_memory_desc_get_size.restype = ctypes.c_size_t
    return library


def has_bfloat16_instructions() -> bool:
    instruction_set: int = load_library().dnnl_get_effective_cpu_isa()
    return instruction_set & _ISA_AVX512_BFLOAT16 == _ISA_AVX512_BFLOAT16


def call_function(name: str, *arguments: CArgument) -> None:
    status = getattr(load_library(), name)(*arguments)
    if status == _OUT_OF_MEMORY:
        raise MemoryError(f"{name} could not allocate memory")
    if status:
        raise OneDnnError(f"{name} failed with status {status}")


class Handle(c_void_p):
    """An object of the library, destroyed with its last reference."""

    def __init__(self, type_name: str, constructor_name: str, *arguments: CArgument) -> None:
        self._destroy = getattr(load_library(), f"dnnl_{type_name}_destroy")
        self._dependencies = arguments
        call_function(f"dnnl_{constructor_name}", byref(self), *arguments)

    def __del__(self) -> None:
        self._destroy(self)


class PackedMatrix(NamedTuple):
    """A matrix in a blocked layout, which strides cannot describe. All of one shape and type have the same layout."""

    shape: tuple[int, ...]
    dtype: np.dtype
    layout: Handle
    buffer: np.ndarray
    strides: None = None


def get_address(array: np.ndarray | PackedMatrix) -> c_void_p:
    return c_void_p((array.buffer if isinstance(array, PackedMatrix) else array).ctypes.data)


def create_layout(array: np.ndarray | PackedMatrix) -> Handle:
    if isinstance(array, PackedMatrix):
        return array.layout
    if array.dtype not in _DATA_TYPES:
        raise TypeError(f"oneDNN needs a float32 or bfloat16 array, not {array.dtype}")
    strides = [stride // array.itemsize for stride in array.strides]
    is_reversed_or_broadcast = any(size > 1 and stride <= 0 for size, stride in zip(array.shape, strides, strict=True))
    if is_reversed_or_broadcast or not array.flags.aligned:
        raise ValueError(f"oneDNN needs an aligned array with positive strides, not strides {array.strides}")
    arguments = array.ndim, _Dimensions(*array.shape), _DATA_TYPES[array.dtype], _Dimensions(*strides)
    return Handle("memory_desc", "memory_desc_create_with_strides", *arguments)


def create_unspecified_layout(shape: tuple[int, ...], dtype: np.dtype) -> Handle:
    """With this, a primitive's descriptor selects the layout."""
    arguments = len(shape), _Dimensions(*shape), _DATA_TYPES[dtype], _ANY_FORMAT
    return Handle("memory_desc", "memory_desc_create_with_tag", *arguments)


def query_layout(descriptor: Handle, role: int) -> Handle:
    address = load_library().dnnl_primitive_desc_query_md(descriptor, _QUERY_ARGUMENT_LAYOUT, role)
    return Handle("memory_desc", "memory_desc_clone", c_void_p(address))


def get_byte_count(layout: Handle) -> int:
    byte_count: int = load_library().dnnl_memory_desc_get_size(layout)
    return byte_count


class _ExecutionArgument(ctypes.Structure):
    _fields_ = [("role", ctypes.c_int), ("memory", c_void_p)]


class _Primitive:
    """A kernel that is compiled for the shapes, strides and types of its arguments."""

    def __init__(self, descriptor: Handle, layouts: Layouts) -> None:
        for role, layout in layouts.items():
            if not load_library().dnnl_memory_desc_equal(layout, query_layout(descriptor, role)):
                raise ValueError(f"oneDNN expects another shape, type or layout of argument {role}")
        self._handle = Handle("primitive", "primitive_create", descriptor)
        self._memories = [Handle("memory", "memory_create", layout, get_engine(), None) for layout in layouts.values()]
        self._arguments = (_ExecutionArgument * len(layouts))(*map(_ExecutionArgument, layouts, self._memories))

    def execute(self, stream: Handle, arrays: Arrays) -> None:
        for memory, array in zip(self._memories, arrays.values(), strict=True):
            call_function("dnnl_memory_set_data_handle", memory, get_address(array))
        call_function("dnnl_primitive_execute", self._handle, stream, len(arrays), self._arguments)


class _ThreadState(threading.local):
    """A primitive may run only in the thread that created it."""

    def __init__(self) -> None:
        self.engine = Handle("engine", "engine_create", _CPU_ENGINE, ctypes.c_size_t(0))
        self.stream = Handle("stream", "stream_create", self.engine, _IN_ORDER_STREAM)
        self.primitives: OrderedDict[Hashable, _Primitive] = OrderedDict()  # the least recently used first


_get_thread_state = cache(_ThreadState)


def get_engine() -> Handle:
    return _get_thread_state().engine


def clear_primitives() -> None:
    """A primitive is compiled for one thread count, so call this when that changes."""
    if _get_thread_state.cache_info().currsize:  # otherwise there are none, and the library stays unloaded
        _get_thread_state().primitives.clear()


def create_descriptor(kind: str, *arguments: CArgument, attributes: Handle | None = None) -> Handle:
    return Handle("primitive_desc", f"{kind}_primitive_desc_create", get_engine(), *arguments, attributes)


def execute_primitive[*Settings](
    describe: Callable[[Layouts, *Settings], Handle], arrays: Arrays, *settings: *Settings
) -> None:
    """Run the primitive that `describe` returns a descriptor of. It is created, and `arrays` checked, once per layout."""
    state = _get_thread_state()
    key = describe, settings, *[(array.shape, array.strides, array.dtype) for array in arrays.values()]
    primitive = state.primitives.get(key)
    if primitive is None:
        layouts = {role: create_layout(array) for role, array in arrays.items()}
        primitive = state.primitives[key] = _Primitive(describe(layouts, *settings), layouts)
        if len(state.primitives) > _MAX_PRIMITIVE_COUNT:
            state.primitives.popitem(last=False)
    else:
        state.primitives.move_to_end(key)
    primitive.execute(state.stream, arrays)
