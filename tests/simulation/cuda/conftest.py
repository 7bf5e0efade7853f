"""These tests use the GPU if there is one. Otherwise its kernels run on the CPU, built by g++
behind a stand-in for the few parts of CuPy that qkern calls. QKERN_REQUIRE_GPU=1 forbids that."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from qkern import config_context
from qkern.simulation.cuda import choice, runtime


class DeviceArray(np.ndarray):
    """Like CuPy's arrays, it does not mix with NumPy's."""

    device = nullcontext()

    def get(self, stream=None, out=None):
        if out is None:
            return np.array(self.view(np.ndarray), order="C")
        np.copyto(out, self.view(np.ndarray), casting="no")
        return out

    def __setitem__(self, key, value):
        assert type(value) is DeviceArray
        super().__setitem__(key, value)

    def __array_ufunc__(self, ufunc, method, *inputs, out=()):
        assert all(type(value) is not np.ndarray for value in (*inputs, *out))
        plain = [np.asarray(value) for value in (*inputs, *out)]
        return getattr(ufunc, method)(*plain).view(DeviceArray)


class RawModule:
    lock = threading.Lock()

    def __init__(self, *, code, options):
        exports = "".join(
            f"EXPORT({name})\n" for name in re.findall(r"__global__ void (\w+)", code)
        )
        with tempfile.TemporaryDirectory() as folder:
            library, header = f"{folder}/kernels.so", Path(__file__).with_name("host.hpp")
            command = [
                "g++",
                "-std=c++17",
                "-O1",
                "-fno-strict-aliasing",
                "-shared",
                "-fPIC",
                "-include",
                header,
                *options,
            ]
            source = (code + exports).encode()
            subprocess.run([*command, "-o", library, "-x", "c++", "-"], input=source, check=True)
            self.library = ctypes.CDLL(library)

    def get_function(self, name):
        run, signature = self.library[f"run_{name}"], self.library[f"signature_{name}"]
        run.restype, signature.restype = ctypes.c_bool, ctypes.c_char_p

        def launch(grid, block, arguments):
            assert block == (runtime.THREADS,)
            assert 0 < grid[0] < 2**31
            kinds, values = zip(*map(_parameter, arguments), strict=True)
            with self.lock:
                assert list(kinds) == signature().decode().split()
                addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
                assert run(grid[0], addresses), "threads left a barrier waiting"

        return launch


def _parameter(value):
    """CuPy passes an array as its address, an int as long long and a float as double."""
    if type(value) is DeviceArray:
        assert value.flags.c_contiguous
        return f"*{value.dtype.kind}{value.itemsize}", ctypes.c_void_p(value.ctypes.data)
    kind, convert = {int: ("i8", ctypes.c_longlong), float: ("f8", ctypes.c_double)}[type(value)]
    return kind, convert(value)


def stand_in():
    event = SimpleNamespace(synchronize=lambda: None)
    runtime = SimpleNamespace(
        CUDARuntimeError=RuntimeError,
        getDeviceCount=lambda: 1,
        memGetInfo=lambda: (8 * 10**9, 8 * 10**9),
    )
    return SimpleNamespace(
        cuda=SimpleNamespace(
            runtime=runtime,
            Device=lambda: SimpleNamespace(attributes={"SingleToDoublePrecisionPerfRatio": 2}),
            Stream=lambda non_blocking: None,
            get_current_stream=lambda: SimpleNamespace(record=lambda: event),
            alloc_pinned_memory=bytearray,
        ),
        get_default_memory_pool=lambda: SimpleNamespace(total_bytes=lambda: 0),
        asarray=lambda values: np.array(values).view(DeviceArray),
        empty=lambda shape, dtype: np.full(shape, np.nan, dtype).view(DeviceArray),
        zeros=lambda shape, dtype: np.zeros(shape, dtype).view(DeviceArray),
        RawModule=cache(RawModule),
    )


@pytest.fixture(scope="module")
def gpu():
    with pytest.MonkeyPatch.context() as patch:
        try:
            runtime.cupy()
        except (ImportError, ValueError):
            if os.environ.get("QKERN_REQUIRE_GPU"):
                raise
            if sys.platform != "linux" or not shutil.which("g++"):
                pytest.skip("there is no GPU, and its stand-in needs g++ and Linux's ucontext.h")
            patch.setitem(sys.modules, "cupy", stand_in())
        yield
    runtime.cupy.cache_clear()


@pytest.fixture
def free_start(monkeypatch):
    """device="auto" weighs small jobs as it would large ones, and looks for the GPU afresh."""
    monkeypatch.setattr(choice, "_START_SECONDS", 0.0)
    choice._can_start.cache_clear()
    with config_context(n_threads=2):
        yield
    choice._can_start.cache_clear()
