"""The progress bar of the commands that work through a recording."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from radflow_ros.io.recording import Recording


@contextmanager
def showing_progress(recording: Recording) -> Iterator[Callable[[], object]]:
    """Yields a function that updates the bar.

    It is shown only on a terminal, and is gone at the end, so that an error is the one line left.
    """
    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with logging_redirect_tqdm(), tqdm(total=1.0, disable=None, leave=False, bar_format=layout) as bar:
        yield lambda: bar.update(recording.progress - bar.n)
