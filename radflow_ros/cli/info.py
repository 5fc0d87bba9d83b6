"""`radflow info`: describe a recording."""

import argparse
from collections import Counter
from collections.abc import Iterator

from tqdm import tqdm

from radflow_ros.cli.recording_options import add_recording_options, open_recording
from radflow_ros.events.batch import NS_PER_S
from radflow_ros.io.recording import Recording
from radflow_ros.io.summary import PEAK_PERIOD_NS, Summary

_HOT_PIXELS_LISTED = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording_options(parser)


def run(args: argparse.Namespace) -> None:
    with open_recording(args, need_size=False) as recording:
        summary = Summary(recording.known_size)
        with tqdm(total=100, bar_format="{l_bar}{bar}| {remaining}", delay=1, leave=False, disable=None) as bar:
            for events in recording:
                summary.add(events)
                bar.update(int(100 * recording.progress) - bar.n)
        summary.finish()
    for label, text in _rows(recording, summary):
        # Names come from the file, and must not reach the terminal as control codes.
        print(f"{label:13}{''.join(letter if letter.isprintable() else '?' for letter in text)}")


def _rows(recording: Recording, summary: Summary) -> Iterator[tuple[str, str]]:
    yield "file", recording.name
    yield "format", recording.format_name
    for index, (topic, type_name) in enumerate(sorted(recording.topics.items())):
        yield "" if index else "topics", f"{topic} ({type_name}){', read here' if topic == recording.topic else ''}"
    if recording.frame_id:
        yield "frame", recording.frame_id
    yield "size", _size(recording, summary)
    yield "events", f"{summary.count}, {summary.on_count} of them ON"
    if summary.first_ns is not None:
        span = f"from {_seconds(summary.first_ns)} to {_seconds(summary.last_ns)}"
        yield "duration", f"{summary.duration_ns / NS_PER_S:.6f} s, {span}"
        if summary.duration_ns:
            yield "rate", _rates(summary)
        yield "hot pixels", _hot_pixels(summary)
        yield "time faults", _time_faults(summary)
    if recording.drops:
        yield "left out", _counts(recording.drops)


def _seconds(ns: int) -> str:
    whole, fraction = divmod(abs(ns), NS_PER_S)
    return f"{'-' * (ns < 0)}{whole}.{fraction:09} s"


def _size(recording: Recording, summary: Summary) -> str:
    if recording.known_size is None:
        return "not stated; at least {}x{}, so other commands need --size".format(*summary.extent)
    return "{}x{}".format(*recording.size) + (", as usual for this camera" if recording.size_is_inferred else "")


def _rates(summary: Summary) -> str:
    text = f"{1000 * summary.count / summary.duration_ns:.3g} Mev/s"
    if summary.duration_ns > PEAK_PERIOD_NS:
        text += f", peak {1000 * summary.peak_count / PEAK_PERIOD_NS:.3g} over {PEAK_PERIOD_NS / 1e6:g} ms"
    return text


def _hot_pixels(summary: Summary) -> str:
    pixels = summary.hot_pixels()
    if not pixels:
        return "none"
    share = sum(count for _, _, count in pixels) / summary.count
    places = ", ".join(f"({x}, {y})" for x, y, _ in pixels[:_HOT_PIXELS_LISTED])
    return f"{len(pixels)}, with {share:.1%} of the events: {places}{', ...' * (len(pixels) > _HOT_PIXELS_LISTED)}"


def _time_faults(summary: Summary) -> str:
    faults = Counter(out_of_order=summary.steps_back, **summary.drops, jumps_back=summary.jumps_back, gaps=summary.gaps)
    longest = f" (longest {summary.longest_gap_ns / NS_PER_S:.3f} s)" if summary.gaps else ""
    step_ns = summary.coarse_times.step_ns
    coarse = f"coarse times, in steps of {step_ns / 1e6:.3g} ms" if step_ns else ""
    return ", ".join(filter(None, [coarse, _counts(faults) + longest])) or "none"


def _counts(counts: Counter[str]) -> str:
    return ", ".join(f"{cause.replace('_', ' ')}: {count}" for cause, count in counts.items() if count)
