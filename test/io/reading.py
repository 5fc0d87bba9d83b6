"""Shorthands for the tests of readers."""

import contextlib
import tracemalloc

from wire_formats import rows

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events
from radflow_ros.io.readers.formats import open_events


def read(path, **options):
    """All events, as (t, x, y, p)."""
    with open_events(path, **options) as recording:
        return rows(Events.joined(list(recording)))


def size_of(path, **options):
    with open_events(path, **options) as recording:
        return recording.size


def cut(path, share):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    return path


def read_damaged(path, content, changes):
    """Overwrite bytes at (share of the length, value). Reading must give events or our own error."""
    content = bytearray(content)
    for share, value in changes:
        content[int(share * (len(content) - 1))] = value
    path.write_bytes(content)
    with contextlib.suppress(RadflowError), open_events(path, need_size=False) as recording:
        width, height = recording.known_size or (4096, 4096)
        for item in recording.with_companions():
            if isinstance(item, Events):
                assert 0 <= item.x.min() <= item.x.max() < width
                assert 0 <= item.y.min() <= item.y.max() < height


def peak_memory(path, count, **options):
    """The most bytes held at once while reading a file of `count` events."""
    tracemalloc.start()
    with open_events(path, **options) as recording:
        assert sum(map(len, recording)) == count
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak
