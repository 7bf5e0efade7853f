import ctypes
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from qkern import (
    AngleFeatureMap,
    FidelityKernel,
    HamiltonianFeatureMap,
    Simulator,
    ZZFeatureMap,
    config_context,
)
from qkern.simulation.cuda import choice, runtime

X = np.ones((2, 3))


@pytest.fixture(autouse=True)
def forget_the_gpu():
    runtime.cupy.cache_clear()


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_kernels_compile_without_warnings(dtype, tmp_path):
    (tmp_path / "kernels.cu").write_text(runtime.source(), encoding="utf-8")
    options = ["--cubin", "--gpu-architecture=sm_80", "--Werror=all-warnings"]
    subprocess.run(
        ["nvcc", *options, *runtime.definitions(dtype), "kernels.cu"], cwd=tmp_path, check=True
    )
    assert (tmp_path / "kernels.cubin").stat().st_size > 0


@pytest.fixture
def nvrtc():
    """The compiler that CuPy calls, of CUDA 12. That of CUDA 13 has dropped the oldest GPUs."""
    package = pytest.importorskip("nvidia.cuda_nvrtc", reason="needs nvidia-cuda-nvrtc-cu12")
    if sys.platform != "linux":
        pytest.skip("the library is looked for by its name on Linux")
    return ctypes.CDLL(str(Path(*package.__path__, "lib", "libnvrtc.so.12")))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("architecture", ["sm_50", "sm_52", "sm_60"])
def test_kernels_compile_for_the_oldest_gpus(nvrtc, architecture, dtype):
    program, source = ctypes.c_void_p(), runtime.source().encode()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, None, 0, None, None) == 0
    words = [word.encode() for word in (f"-arch={architecture}", *runtime.definitions(dtype))]
    status = nvrtc.nvrtcCompileProgram(program, len(words), (ctypes.c_char_p * len(words))(*words))
    size = ctypes.c_size_t()
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert status == 0, log.value.decode()


@pytest.mark.parametrize("method", ["auto", "statevector", "mps"])
def test_missing_cupy_names_the_extra(monkeypatch, method):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match="'gpu' extra"):
        FidelityKernel(backend=Simulator(method, device="cuda"))(X)


def test_a_missing_gpu_is_named(monkeypatch):
    def count():
        raise RuntimeError("cudaErrorNoDevice")

    runtime = SimpleNamespace(getDeviceCount=count, CUDARuntimeError=RuntimeError)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime)))
    with pytest.raises(ValueError, match=r'cudaErrorNoDevice.*device="cpu"'):
        FidelityKernel(backend=Simulator(device="cuda"))(X)


def test_auto_stays_on_the_cpu(monkeypatch, free_start):
    monkeypatch.setitem(sys.modules, "cupy", None)
    np.testing.assert_allclose(FidelityKernel()(np.ones((3, 13))), 1)
    assert choice._can_start.cache_info().misses == 1


@pytest.mark.parametrize(
    ("feature_map", "shape", "starts"),
    [
        (ZZFeatureMap(), (500, 12), False),
        (ZZFeatureMap(), (5000, 16), True),
        (AngleFeatureMap(), (50_000, 20), False),  # long, but bound by writing the matrix
        (HamiltonianFeatureMap(distance=5), (10, 60), False),  # too wide for statevectors
    ],
)
def test_auto_starts_cuda_only_for_a_long_job_that_gains(monkeypatch, feature_map, shape, starts):
    asked = []
    monkeypatch.setattr(choice, "_can_start", asked.append)
    monkeypatch.setattr(runtime, "cupy", pytest.fail)
    with config_context(n_threads=2):
        FidelityKernel(feature_map).plan(np.zeros(shape))
    assert bool(asked) == starts
