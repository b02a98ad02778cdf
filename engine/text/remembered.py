"""What is worked out once for each word."""

from collections.abc import Callable
from typing import TypeVar

Found = TypeVar("Found")

_MOST = 2**17
_LONGEST = 40  # characters


class Remembered(dict[str, Found]):
    """It starts afresh when it is full. Keeping an order, as `lru_cache` does, would double a hit's cost."""

    def __init__(self, find: Callable[[str], Found]) -> None:
        self._find = find

    def __missing__(self, word: str) -> Found:
        found = self._find(word)
        if len(self) >= _MOST:
            self.clear()
        if len(word) <= _LONGEST:
            self[word] = found
        return found
