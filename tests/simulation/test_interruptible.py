import threading
import time

import pytest

from qkern import config_context
from qkern.simulation.interruptible import interruptible_map


@pytest.mark.parametrize("raises_on_main", [True, False])
def test_an_interrupt_ends_the_other_tasks(raises_on_main):
    both, finished = threading.Barrier(2, timeout=30), []

    def task(item, check):
        both.wait()
        if (threading.current_thread() is threading.main_thread()) == raises_on_main:
            raise KeyboardInterrupt
        for _ in range(3000):
            check()
            time.sleep(0.01)
        finished.append(item)

    with config_context(n_threads=2), pytest.raises(KeyboardInterrupt):
        interruptible_map(task, range(2))
    assert not finished
