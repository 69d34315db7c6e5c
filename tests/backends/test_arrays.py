"""Users' arrays get in, and results come back where the input lives."""

import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

from mmc_gpu._backends.select import select_backend

POINTS = np.arange(12.0).reshape(4, 3)


class DLPackOnly:
    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)


class CudaInterfaceOnly:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


HOST_FORMS = {
    "list": np.ndarray.tolist,
    "objects": lambda points: points.astype(object),
    "integers": lambda points: points.astype(np.uint8),
    "big-endian": lambda points: points.astype(">f4"),
    "long double": lambda points: points.astype(np.longdouble),
    "strided": lambda points: np.repeat(points, 2, axis=0)[::2],
    "read-only": read_only,
    "dlpack": DLPackOnly,
    "pandas": lambda points: pytest.importorskip("pandas").DataFrame(points),
    "nullable": lambda points: pytest.importorskip("pandas").DataFrame(points).convert_dtypes(),
}
DEVICE_FORMS = {"cupy": lambda array: array, "dlpack": DLPackOnly, "cuda interface": CudaInterfaceOnly}


@pytest.mark.parametrize("form", HOST_FORMS)
def test_host_input_gives_numpy_back(backend, form):
    X = HOST_FORMS[form](POINTS)
    points = backend.ingest(X)
    assert isinstance(points, backend.xp.ndarray)
    result = backend.deliver(points, like=X)
    assert type(result) is np.ndarray
    np.testing.assert_array_equal(result, POINTS)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (scipy.sparse.csr_array(POINTS), TypeError, "sparse"),
        (POINTS * 1j, ValueError, "Complex data"),
        (POINTS.astype(str), ValueError, "real numbers"),
        (np.array([[1, "roof"]], object), ValueError, "only numbers"),
        (np.zeros(3, "f8,f8"), ValueError, "select the columns"),
        ([[1, 2], [3]], ValueError, "inhomogeneous"),
        (np.ma.masked_less(POINTS, 1), ValueError, "masked"),
    ],
)
def test_what_is_not_dense_and_real_is_refused(backend, X, error, message):
    with pytest.raises(error, match=message):
        backend.ingest(X)


@pytest.mark.parametrize("form", DEVICE_FORMS)
def test_device_input_is_not_copied(cupy, form):
    array = cupy.asarray(POINTS)
    X = DEVICE_FORMS[form](array)
    with select_backend("auto", X) as backend:
        assert backend.deliver(backend.ingest(X), like=X).data.ptr == array.data.ptr


@pytest.mark.parametrize("processor", ["cpu", "cuda"])
def test_results_follow_the_input_not_the_processor(cupy, processor):
    import cupyx.scipy.sparse

    X = cupy.asarray(POINTS)
    with select_backend(processor, X) as backend:
        points, graph = backend.ingest(X), backend.sparse.eye(4, format="csr")
        assert isinstance(points, backend.xp.ndarray)
        assert isinstance(backend.deliver(points, like=X), cupy.ndarray)
        assert isinstance(backend.deliver(graph, like=X), cupyx.scipy.sparse.csr_matrix)
        assert scipy.sparse.issparse(backend.deliver(graph, like=POINTS))
        with pytest.raises(TypeError, match="sparse"):
            backend.ingest(cupyx.scipy.sparse.eye(4))


@pytest.mark.emulated
@pytest.mark.parametrize("processor", ["cpu", "cuda"])
@pytest.mark.parametrize("form", DEVICE_FORMS)
def test_results_land_on_the_inputs_own_gpu(emulator, form, processor):
    import cupy

    with cupy.cuda.Device(1):
        X = DEVICE_FORMS[form](cupy.asarray(POINTS))
    with select_backend(processor, X) as backend:
        result = backend.deliver(backend.ingest(X) + 1, like=X)
    assert (result.device.id, emulator.device) == (1, 0)
    assert emulator.downloads == ([POINTS.nbytes] if processor == "cpu" else [])


@pytest.mark.emulated
def test_a_cuda_tensor_is_worked_on_in_pytorchs_stream(emulator, monkeypatch):
    import cupy

    class Tensor(DLPackOnly):
        layout, device = "strided", "cuda:0"

        def detach(self):
            return self

        def is_floating_point(self):
            return False

    torch = ModuleType("torch")
    streams = SimpleNamespace(current_stream=lambda device: SimpleNamespace(cuda_stream=77))
    vars(torch).update(Tensor=Tensor, strided="strided", cuda=streams)
    monkeypatch.setitem(sys.modules, "torch", torch)
    X = Tensor(cupy.asarray(POINTS))
    emulator.places.clear()
    with select_backend("cuda", X) as backend:
        backend.ingest(X).sum()
    assert (emulator.places, emulator.stream_pointer) == ({(0, 77)}, 0)


@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "int32"])
def test_pytorch_tensors(dtype):
    torch = pytest.importorskip("torch")
    X = torch.tensor(POINTS, dtype=getattr(torch, dtype), requires_grad=dtype != "int32")
    with select_backend("cpu", X) as backend:
        np.testing.assert_array_equal(backend.deliver(backend.ingest(X), like=X), POINTS)
        with pytest.raises(TypeError, match="sparse"):
            backend.ingest(X.to_sparse())


@pytest.mark.gpu
def test_pytorch_cuda_tensors():
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        X = torch.tensor(POINTS, device="cuda", requires_grad=True) * 2
        with select_backend("cuda", X) as backend:
            assert backend.xp.cuda.get_current_stream().ptr == torch.cuda.current_stream().cuda_stream
            assert backend.ingest(X).data.ptr == X.data_ptr()
            np.testing.assert_array_equal(backend.to_host(backend.ingest(X)), POINTS * 2)
