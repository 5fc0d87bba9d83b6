"""Lazy results whose work is done even if nobody reads them."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Deferred(Generic[Item]):
    """Runs one generator at a time. Call `finish` before anything that depends on its side effects."""

    def __init__(self) -> None:
        self._work: Iterator[Item] = iter(())
        self._unread: weakref.ref[deque[Item]] = weakref.ref(deque())

    def start(self, work: Iterator[Item]) -> Iterator[Item]:
        """Returns the generator's items. They can be read before or after `finish`."""
        unread: deque[Item] = deque()
        self._work, self._unread = work, weakref.ref(unread)
        return chain(work, _drained(unread))

    def finish(self) -> None:
        """Runs the rest. Its items are kept only if the caller still holds the iterator."""
        for item in self._work:
            if (unread := self._unread()) is not None:
                unread.append(item)


def _drained(items: deque[Item]) -> Iterator[Item]:
    while items:
        yield items.popleft()
