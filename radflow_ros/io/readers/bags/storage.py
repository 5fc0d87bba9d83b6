"""What the kinds of bag file have in common."""

from collections.abc import Collection, Iterator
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
