"""What went wrong, what was dropped and how long things took. All of the node's threads write here."""

from __future__ import annotations

import math
import threading
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

# The least time between two log lines on the same subject.
_INCIDENT_SECONDS = 5.0
_REMARK_SECONDS = 60.0


class Problem(NamedTuple):
    text: str
    is_error: bool


class Period(NamedTuple):
    """What happened between two reports."""

    seconds: float
    counts: Counter[str]
    mean_seconds: dict[str, float]
    problems: list[Problem]  # also those that came and went


class Health:
    """Problems are kept by subject: a new one replaces the last on the same subject."""

    def __init__(self, logger: Any) -> None:
        self.drops: Counter[str] = Counter()  # totals since the start, by cause
        self.totals: Counter[str] = Counter()  # of `count`, since the start
        self._logger = logger
        self._lock = threading.Lock()
        self._standing: dict[str, Problem] = {}
        self._recent: dict[str, Problem] = {}
        self._logged_at: dict[str, float] = {}
        self._counts: Counter[str] = Counter()
        self._durations: dict[str, tuple[float, int]] = {}
        self._period_start = time.monotonic()

    def begin(self, subject: str, text: str, is_error: bool = False) -> None:
        """A problem that stands until `end`. It is logged when it begins or changes."""
        problem = Problem(text, is_error)
        with self._lock:
            is_new = self._standing.get(subject) != problem
            self._standing[subject] = problem
        if is_new:
            self._log(problem)

    def end(self, subject: str) -> None:
        with self._lock:
            self._standing.pop(subject, None)

    def incident(self, subject: str, text: str) -> None:
        """Something that may happen a thousand times a second. It shows in this period, and is logged now and then."""
        problem = Problem(text, False)
        with self._lock:
            self._recent[subject] = problem
        self._log_throttled(subject, problem, _INCIDENT_SECONDS)

    def failed(self, subject: str, cause: str, error: Exception) -> None:
        """A fault of ours, counted under `cause`. It stands until `end`, and is logged with its traceback."""
        problem = Problem(f"{subject} failed: {error!r}", True)
        with self._lock:
            self.drops[cause] += 1
            self._standing[subject] = self._recent[subject] = problem
        text = "".join([problem.text, "\n", *traceback.format_exception(error)])
        self._log_throttled(subject, Problem(text, True), _INCIDENT_SECONDS)

    @contextmanager
    def guarding(self, subject: str, cause: str) -> Iterator[None]:
        """An exception in the block is reported as `failed`, and goes no further."""
        try:
            yield
        except Exception as error:
            self.failed(subject, cause, error)
        else:
            self.end(subject)

    def remark(self, subject: str, text: str) -> None:
        """Something that healthy cameras do too. It is logged now and then, and leaves the status OK."""
        self._log_throttled(subject, Problem(text, False), _REMARK_SECONDS)

    def notice(self, subject: str, text: str) -> None:
        """Something that the user should know. It is logged once, and leaves the status OK."""
        self._log_throttled(subject, Problem(text, False), math.inf)

    def count(self, name: str, number: int = 1) -> None:
        with self._lock:
            self._counts[name] += number
            self.totals[name] += number

    def took(self, seconds_by_name: dict[str, float]) -> None:
        with self._lock:
            for name, seconds in seconds_by_name.items():
                total, times = self._durations.get(name, (0.0, 0))
                self._durations[name] = total + seconds, times + 1

    def close_period(self) -> Period:
        now = time.monotonic()
        with self._lock:
            means = {name: total / times for name, (total, times) in self._durations.items()}
            problems = list({**self._recent, **self._standing}.values())
            period = Period(now - self._period_start, self._counts, means, problems)
            self._period_start, self._counts, self._durations, self._recent = now, Counter(), {}, {}
        return period

    def _log_throttled(self, subject: str, problem: Problem, seconds: float) -> None:
        now = time.monotonic()
        if subject not in self._logged_at or now - self._logged_at[subject] >= seconds:
            self._logged_at[subject] = now
            self._log(problem)

    def _log(self, problem: Problem) -> None:
        if problem.is_error:  # rclpy allows each line of code only one severity.
            self._logger.error(problem.text)
        else:
            self._logger.warning(problem.text)
