"""The double of cupy.ndarray: a NumPy array that the host cannot touch."""

import operator
import re
import sys
from types import SimpleNamespace

import cupy as real
import numpy as np

from tests.emulator.gpu import current

SCALARS = (bool, int, float, complex, np.number, np.bool_)
DLPACK_CUDA = 2


class ndarray:
    __slots__ = ("__weakref__", "_device", "_memory")
    __hash__ = None
    __array_priority__ = 100

    def __init__(self, memory, device=None):
        if memory.dtype.kind not in "biufc" or memory.dtype == np.longdouble:
            raise ValueError(f"Unsupported dtype {memory.dtype}")
        if memory.nbytes > current.gpu.memory and memory.base is None:
            raise real.cuda.memory.OutOfMemoryError(memory.nbytes, 0, 0)
        self._memory = memory
        self._device = current.gpu.device if device is None else device

    def __getattr__(self, name):
        if name.startswith("_") or not hasattr(real.ndarray, name):
            raise AttributeError(f"cupy.ndarray has no attribute {name!r}")
        if name in ("dtype", "shape", "size", "ndim", "nbytes", "itemsize", "strides", "flags"):
            return getattr(self._memory, name)
        if name in ("T", "mT", "real", "imag"):
            return ndarray(getattr(self._memory, name), self._device)
        return lambda *arguments, **keywords: _call_method(self, name, arguments, keywords)

    @property
    def device(self):
        return sys.modules["cupy"].cuda.Device(self._device)

    @property
    def data(self):
        pointer = self._memory.ctypes.data if self.size else 0
        current.gpu.exported[pointer] = self._device
        return SimpleNamespace(ptr=pointer, device_id=self._device)

    @property
    def __cuda_array_interface__(self):
        stream = current.gpu.stream_pointer or 1
        return self._memory.__array_interface__ | {"data": (self.data.ptr, False), "stream": stream}

    def __dlpack_device__(self):
        return DLPACK_CUDA, self._device

    def __dlpack__(self, **_):
        return self

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        if ufunc.__name__.startswith(("less", "greater", "equal", "not_equal")):  # NumPy boxes its scalars
            inputs = [each.item() if type(each) is np.ndarray and not each.ndim else each for each in inputs]
        return getattr(getattr(sys.modules["cupy"], ufunc.__name__), method)(*inputs, **keywords)

    def __array_function__(self, function, _, arguments, keywords):
        module = sys.modules[function.__module__.replace("numpy", "cupy")]
        return getattr(module, function.__name__)(*arguments, **keywords)

    def get(self, order="C"):
        current.gpu.download(self.nbytes)
        return self._memory.copy(order)

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def tobytes(self):
        return self.get().tobytes()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __format__(self, specification):
        return format(self.get(), specification)

    def __repr__(self):
        return f"device {self._memory!r}"

    def __len__(self):
        return len(self._memory)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __reduce__(self):
        return ndarray, (self.get(),)

    def __getitem__(self, key):
        memory, key = unwrap(self), _index(key)
        result = memory[key]
        for _ in range(sum(isinstance(part, np.ndarray) for part in key)):
            current.gpu.operate("getitem", (memory, key), result)
        return wrap(result)

    def __setitem__(self, key, value):
        memory, key, value = unwrap(self), _index(key), operand(value)
        for _ in range(1 + sum(isinstance(part, np.ndarray) for part in key)):
            current.gpu.operate("setitem", (key, value), memory[key])
        if np.ndim(value) and np.may_share_memory(memory, value):
            _refuse_overlap(memory, key, value)
        with np.errstate(all="ignore"):
            memory[key] = value
            if np.ndim(value) and any(np.ndim(part) for part in key):
                stored = memory[key]
                if not np.array_equal(stored, np.broadcast_to(value, stored.shape).astype(self.dtype), True):
                    raise ValueError("an index is given two values, and on a GPU either may win")


def wrap(result):
    """A result of NumPy's as CuPy would return it. Even a scalar stays on the device."""
    if isinstance(result, (np.ndarray, *SCALARS)):
        return ndarray(np.asarray(result))
    if isinstance(result, tuple | list):
        return (list if isinstance(result, list) else tuple)(map(wrap, result))
    return result


def unwrap(value):
    """An argument for NumPy. Host arrays and arrays of another device are refused."""
    if isinstance(value, ndarray):
        if value._device != current.gpu.device:
            raise ValueError(f"the array is on device {value._device}, but {current.gpu.device} is current")
        return value._memory
    if isinstance(value, np.ndarray):
        raise TypeError("a NumPy array was mixed into device code: move it with xp.asarray")
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(unwrap, value))
    return value


def operand(value):
    """An argument that must be a device array or a number."""
    if not isinstance(value, (ndarray, np.ndarray, *SCALARS)):
        raise TypeError(f"Unsupported type {type(value)}")
    return unwrap(value)


def on_host(value, what):
    """An argument such as a shape, which CuPy cannot take from the device."""
    if any(isinstance(each, ndarray) for each in (value if isinstance(value, tuple | list) else [value])):
        raise TypeError(f"{what} must be on the host: wrap it in int()")
    return value


def call(function, arguments, keywords, name=None):
    """Run a NumPy function on device arrays."""
    with np.errstate(all="ignore"):  # a GPU gives no floating-point warnings
        result = function(*unwrap(arguments), **{key: unwrap(value) for key, value in keywords.items()})
    name = name or function.__name__
    current.gpu.operate(f"__i{name}" if "out" in keywords else name, unwrap(arguments), result)
    for given in (*arguments, *keywords.values()):
        if isinstance(given, ndarray) and given._memory is result:
            return given
    return wrap(result)


def _index(key):
    parts = key if isinstance(key, tuple) else (key,)
    for part in parts:
        if isinstance(part, slice):
            on_host((part.start, part.stop, part.step), "a slice's bound")
        elif isinstance(part, ndarray):
            current.gpu.synchronisations += part.dtype == bool  # the result's size must be read back
    # With an ellipsis a single element is a 0-d view, as in CuPy, and not a copy.
    return unwrap(parts if any(part is Ellipsis for part in parts) else (*parts, Ellipsis))


def _refuse_overlap(memory, key, value):
    """NumPy reads the whole value before it writes. CuPy's scatters and plain copies do not."""
    target = memory[key] if np.may_share_memory(memory[key], memory) else memory
    unchanged = target is not memory and target.__array_interface__ == value.__array_interface__
    if not unchanged and np.shares_memory(target, value):
        raise ValueError("an array is assigned to memory that it overlaps: copy it first")


def _call_method(array, name, arguments, keywords):
    signature = getattr(real.ndarray, name).__doc__.partition("\n")[0]  # Cython writes it there
    for keyword in keywords:
        if not re.search(rf"[(, ]{keyword}\b", signature):
            raise TypeError(f"{signature} has no argument {keyword!r}")
    cupy = sys.modules["cupy"]
    if name in (
        "argpartition",
        "argsort",
        "repeat",
        "nonzero",
        "searchsorted",
        "take",
    ):  # their rules are the functions'
        return getattr(cupy, name)(array, *arguments, **keywords)
    if name in ("sort", "partition"):
        if not array.flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        array[...] = getattr(cupy, name)(array, *arguments, **keywords)
        return None
    if name == "astype" and keywords.keys() & {"casting", "subok"}:
        raise TypeError("casting and subok are not supported yet")
    if name == "reshape":
        on_host(arguments[0] if len(arguments) == 1 else arguments, "a shape")
    return call(getattr(np.ndarray, name), (array, *arguments), keywords)


def _binary(function, reflected=False, name=None):
    def method(self, other):
        if hasattr(other, "tocsr") or (other is None and function in (operator.eq, operator.ne)):
            return NotImplemented
        if not (isinstance(other, str) and function is operator.eq):
            operand(other)
        return call(function, (other, self) if reflected else (self, other), {}, name)

    return method


for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():  # noqa: SIM905
    setattr(ndarray, f"__{_name}__", _binary(getattr(operator, f"__{_name}__")))
    setattr(ndarray, f"__r{_name}__", _binary(getattr(operator, f"__{_name}__"), reflected=True))
    setattr(ndarray, f"__i{_name}__", _binary(getattr(operator, f"__i{_name}__"), name=f"__i{_name}"))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(ndarray, f"__{_name}__", _binary(getattr(operator, _name)))
for _name in ("neg", "pos", "abs", "invert"):
    setattr(ndarray, f"__{_name}__", lambda self, name=_name: call(getattr(operator, name), (self,), {}))
ndarray.__divmod__ = _binary(divmod)
