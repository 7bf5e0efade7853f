"""What a backend shares with its clones."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary, finalize

from qkern.backends.device.store import Store

Value = TypeVar("Value")
_MOST_REMEMBERED = 256
"""The compiled circuits, layouts and prices that are kept. Not tuned: more take memory, and
fewer mean that a wide search compiles its circuits again."""
_living: WeakValueDictionary[str, "CloneState"] = WeakValueDictionary()
"""The states in this process, by name."""


class CloneState:
    """What a backend shares with its clones: a budget, compiled circuits, and a temporary store.

    A copy that is unpickled in the same process is this very object. In another it keeps the name,
    under which a store counts what the clones spent, and the temporary store while that exists.
    """

    def __init__(self, name: str | None = None, temporary: str | None = None) -> None:
        self.name = name or uuid.uuid4().hex
        self._memory: dict[Hashable, Any] = {}
        self._temporary = temporary
        self._verified: set[Path] = set()
        _living[self.name] = self

    def __reduce__(self) -> tuple[Callable[..., "CloneState"], tuple[str, str]]:
        return _state_named, (self.name, self._temporary_folder())

    def store(self, folder: str | os.PathLike[str] | None) -> Store:
        """The store in this folder, checked for damage at first use. None is the temporary one."""
        if folder is None:
            return Store(self._temporary_folder(), durable=False, tally=self.tally())
        store = Store(folder, tally=self.tally())
        if store.file not in self._verified:
            store.verify()
            self._verified.add(store.file)
        return store

    def tally(self) -> Store:
        """A temporary store with a record of every clone's jobs, whichever stores they went to."""
        return Store(Path(self._temporary_folder(), "tally"), durable=False)

    def remember(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """The value of `make()`, which is called only if no clone has a value under this key."""
        memory = self._memory
        if key not in memory:
            if len(memory) >= _MOST_REMEMBERED:
                memory = self._memory = {}  # not cleared, as another thread may be reading it
            memory[key] = make()
        return memory[key]

    def _temporary_folder(self) -> str:
        """A folder that is made at first use, and removed with this object."""
        if self._temporary is None or not Path(self._temporary).is_dir():
            self._temporary = tempfile.mkdtemp(prefix="qkern-")
            finalize(self, _remove_folder, self._temporary, os.getpid())
        return self._temporary


def _state_named(name: str, temporary: str | None = None) -> CloneState:
    """Unpickle a state: the living one of this name, or a new one in another process."""
    living = _living.get(name)
    return CloneState(name, temporary) if living is None else living


def _remove_folder(folder: str, owner_pid: int) -> None:
    """Remove a temporary folder, unless this is a forked child, whose parent still needs it."""
    if os.getpid() == owner_pid:
        shutil.rmtree(folder, ignore_errors=True)
