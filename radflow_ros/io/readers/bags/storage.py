"""What the kinds of bag file have in common."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol


class Message(NamedTuple):
    recorded_ns: int
    topic: str
    data: bytes


class Storage(Protocol):
    """One file of serialised messages. A damaged one gives what is whole, and calls its `on_damage`."""

    topics: dict[str, str]  # name to type, as ROS 2 spells it
    share_read: float

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """In the order of recording."""

    def close(self) -> None: ...


class FileStorage:
    """The base of those that read their file's bytes themselves. Each implements `_find_topics`."""

    def __init__(self, path: Path, on_damage: Callable[[], None]) -> None:
        self.topics: dict[str, str] = {}
        self.share_read = 0.0
        self._path, self._on_damage = path, on_damage
        self._topic_of: dict[int, str] = {}  # by the number of a connection or channel
        self._length = path.stat().st_size
        self._file = path.open("rb")
        try:
            self._find_topics()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    def _find_topics(self) -> None:
        raise NotImplementedError
