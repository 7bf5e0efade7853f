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
_living: WeakValueDictionary[str, "Family"] = WeakValueDictionary()


class Family:
    """One budget, one set of compiled circuits, and one temporary store if none is given.

    A copy that is unpickled in the same process is this very object. In another it keeps the name,
    under which a shared store counts what the family has spent.
    """

    def __init__(self, name: str | None = None) -> None:
        self.name = name or uuid.uuid4().hex
        self._memory: dict[Hashable, Any] = {}
        self._temporary: str | None = None
        self._verified: set[Path] = set()
        _living[self.name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _family_named, (self.name,)

    def store(self, folder: str | os.PathLike[str] | None) -> Store:
        if folder is None:
            if self._temporary is None:
                self._temporary = tempfile.mkdtemp(prefix="qkern-")
                finalize(self, _remove, self._temporary, os.getpid())
            return Store(self._temporary, durable=False)
        store = Store(folder)
        if store.file not in self._verified:
            store.verify()
            self._verified.add(store.file)
        return store

    def remember(self, key: Hashable, make: Callable[[], Value]) -> Value:
        memory = self._memory
        if key not in memory:
            if len(memory) >= _MOST_REMEMBERED:
                memory = self._memory = {}
            memory[key] = make()
        return memory[key]


def _family_named(name: str) -> Family:
    return _living.get(name) or Family(name)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave it to its parent
        shutil.rmtree(folder, ignore_errors=True)
