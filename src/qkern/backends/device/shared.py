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
_living: WeakValueDictionary[str, "SharedState"] = WeakValueDictionary()


class SharedState:
    """One budget, one set of compiled circuits, and one temporary store if none is given.

    A copy that is unpickled in the same process is this very object. In another it keeps the name,
    under which a store counts what the clones spent, and the temporary store while that exists.
    """

    def __init__(self, name: str | None = None, temporary: str | None = None) -> None:
        self.name = name or uuid.uuid4().hex
        self._memory: dict[Hashable, Any] = {}
        self._temporary = temporary
        self._verified: set[Path] = set()
        _living[self.name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _state_named, (self.name, self._temporary_folder())

    def store(self, folder: str | os.PathLike[str] | None) -> Store:
        if folder is None:
            return Store(self._temporary_folder(), durable=False, tally=self.tally())
        store = Store(folder, tally=self.tally())
        if store.file not in self._verified:
            store.verify()
            self._verified.add(store.file)
        return store

    def tally(self) -> Store:
        """The jobs of all clones, whichever stores they went to."""
        return Store(Path(self._temporary_folder(), "tally"), durable=False)

    def remember(self, key: Hashable, make: Callable[[], Value]) -> Value:
        memory = self._memory
        if key not in memory:
            if len(memory) >= _MOST_REMEMBERED:
                memory = self._memory = {}
            memory[key] = make()
        return memory[key]

    def _temporary_folder(self) -> str:
        if self._temporary is None or not Path(self._temporary).is_dir():
            self._temporary = tempfile.mkdtemp(prefix="qkern-")
            finalize(self, _remove, self._temporary, os.getpid())
        return self._temporary


def _state_named(name: str, temporary: str | None = None) -> SharedState:
    return _living.get(name) or SharedState(name, temporary)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave it to its parent
        shutil.rmtree(folder, ignore_errors=True)
