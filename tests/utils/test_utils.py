import _thread
import io
import multiprocessing
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from qkern import FidelityKernel, ZZFeatureMap, config_context
from qkern._utils import memory, progress
from qkern._utils.extras import import_extra
from qkern._utils.files import atomic_write
from qkern._utils.memory import format_bytes
from qkern._utils.threads import check_cancelled, interruptibly, parallel_map

X = np.random.default_rng(0).uniform(0, 6, (500, 8))


@pytest.fixture(autouse=True)
def _threaded_blas():
    """As users have it. The rest of the suite holds BLAS to one thread."""
    with threadpool_limits(2, "blas"):
        yield


@pytest.mark.parametrize("n_threads", [1, 2])
def test_blas_has_one_thread_inside_a_map(n_threads):
    def most_threads(_=None):  # Aer brings a BLAS of its own, which qkern does not use
        pools = [p for p in threadpool_info() if "qiskit_aer" not in p["filepath"]]
        return max((p["num_threads"] for p in pools if p["user_api"] == "blas"), default=0)

    if not most_threads():
        pytest.skip("this BLAS, such as Apple's Accelerate, does not tell its number of threads")
    with config_context(n_threads=n_threads):
        assert parallel_map(most_threads, range(2)) == [1, 1]
    assert most_threads() == 2


def test_parallel_map_keeps_order_and_uses_threads():
    meeting = threading.Barrier(2, timeout=30)
    with config_context(n_threads=2):
        assert parallel_map(lambda k: (meeting.wait(), k)[1], range(6)) == list(range(6))


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_stops_the_rest_and_gives_blas_its_threads_back(error):
    before, seen = threadpool_info(), []

    def work(item):
        seen.append(item)
        raise error

    with config_context(n_threads=2), pytest.raises(error):
        parallel_map(work, range(100))
    assert len(seen) <= 2
    assert threadpool_info() == before


@pytest.mark.parametrize("raises_on_main", [True, False])
@pytest.mark.parametrize("nested", [False, True])
def test_an_interrupt_ends_the_other_tasks(raises_on_main, nested):
    both, finished = threading.Barrier(2, timeout=30), []

    def task(item):
        both.wait()
        if (threading.current_thread() is threading.main_thread()) == raises_on_main:
            raise KeyboardInterrupt
        for _ in range(3000):
            check_cancelled()
            time.sleep(0.01)
        finished.append(item)

    with config_context(n_threads=2), pytest.raises(KeyboardInterrupt):
        parallel_map((lambda item: parallel_map(task, [item])) if nested else task, range(2))
    assert not finished
    check_cancelled()  # the signal ends with its map


def test_ctrl_c_gets_past_a_call_that_ignores_it():
    finish, timed_out = threading.Event(), threading.Event()

    def stubborn():
        time.sleep(0.05)  # until the main thread waits
        _thread.interrupt_main()  # like Ctrl-C on Windows, this wakes no waiting thread
        if not finish.wait(20):
            timed_out.set()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        interruptibly(stubborn)
    signal.signal(signal.SIGINT, previous)
    assert not timed_out.is_set()
    finish.set()
    assert interruptibly(lambda: 3) == 3
    with pytest.raises(ZeroDivisionError):
        interruptibly(lambda: 1 / 0)


def test_a_containers_limit_counts_as_the_free_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_CONTAINER_LIMIT", limit := tmp_path / "memory.max")
    limit.write_bytes(b"max\n")
    assert memory.fits_in_memory(2e8)
    limit.write_bytes(b"200000000\n")
    assert not memory.fits_in_memory(2e8)


def test_threads_may_call_one_kernel_at_once():
    kernel, before = FidelityKernel(), threadpool_info()
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(kernel, [X + k for k in range(16)]))
    for k, result in enumerate(results):
        np.testing.assert_allclose(result, kernel(X + k), rtol=0, atol=1e-14)
    assert threadpool_info() == before


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(sys.platform != "linux", reason="Windows has no fork, and macOS's is unsafe")
def test_forked_processes_may_call_a_kernel_that_has_run():
    expected = FidelityKernel()(X)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for result in pool.map_async(FidelityKernel(), [X, X]).get(timeout=120):
            np.testing.assert_allclose(result, expected, rtol=0, atol=1e-14)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")

    def fill_the_disk():
        with atomic_write(path) as file:
            file.write(b"half")
            raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match=r"No space left on device.*model'"):
        fill_the_disk()
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links and POSIX permissions")
def test_a_write_keeps_links_and_permissions(tmp_path):
    path, link = tmp_path / "model", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


@pytest.mark.parametrize("terminal", [True, False])
def test_a_bar_shows_on_a_terminal_only(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    for _ in progress.track(range(3), "Outer"):
        list(progress.track(range(3), "Inner"))
    assert ("Outer" in stream.getvalue()) == terminal
    assert "Inner" not in stream.getvalue()


@pytest.mark.parametrize("reps", [2.0, 0, "2", (2,), np.array([2])])
def test_a_bad_parameter_is_refused_after_a_good_one_passed(reps):
    feature_map = ZZFeatureMap(reps=2)
    feature_map(X[:1])
    feature_map.reps = reps
    for _ in range(2):
        with pytest.raises(ValueError, match="reps"):
            feature_map(X[:1])


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="number of bytes"), config_context(memory_budget="2GB"):
        pass
    with pytest.raises(TypeError, match="thread"), config_context(thread=2):
        pass


def test_sizes_read_well():
    assert [format_bytes(n) for n in (12, 999_600, 2**4100)] == [
        "12 bytes",
        "1 MB",
        "1.7e+1234 bytes",
    ]


def test_a_missing_extra_says_what_to_install():
    with pytest.raises(ImportError, match=r'pip install ".\[gpu\]"'):
        import_extra("not_installed_anywhere", "gpu")
