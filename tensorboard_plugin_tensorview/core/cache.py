"""The one cache of decoded values and computed results, bounded in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from .limits import CACHE_BYTES

Value = TypeVar("Value")

_ENTRY_OVERHEAD_BYTES = 1024


class ByteCache:
    """Drops the least recently used first. The newest entry stays whatever its size, so that scrolling it is quick."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()
        self.used = 0

    def get(self, key: Hashable, compute: Callable[[], Value], size_of: Callable[[Value], int]) -> Value:
        """Return the value for a key, computing it if need be. The key must change when the value would."""
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return cast(Value, self._entries[key][0])
        value = compute()
        size = size_of(value) + _ENTRY_OVERHEAD_BYTES
        with self._lock:
            self.used += size - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = (value, size)
            while self.used > self._capacity and len(self._entries) > 1:
                self.used -= self._entries.popitem(last=False)[1][1]
        return value


CACHE = ByteCache(CACHE_BYTES)
