"""That the benchmark measures what it says. How fast this machine is, is not tested."""

import numpy as np
import pytest
from wire_formats import ARRAY, STORES, random_events, rows

from radflow_ros import FlowEstimator, Settings
from radflow_ros.benchmark.offline import readers
from radflow_ros.benchmark.offline.decoders import FORMATS
from radflow_ros.benchmark.offline.outputs import outputs_table
from radflow_ros.evaluation.timing import STAGES, packets, simulated_stream, timed_estimates
from radflow_ros.events.batch import Events
from radflow_ros.io.codecs.messages import MessageDecoder
from radflow_ros.io.readers.formats import open_events


@pytest.mark.parametrize("name", FORMATS)
def test_the_timed_messages_hold_the_events(name):
    events, (type_name, encode) = random_events(2000), FORMATS[name]
    messages = [encode(part, (640, 480), seq) for seq, part in enumerate(packets(events))]
    decoder = MessageDecoder(type_name, stamp="raw")
    assert rows(Events.joined([decoder.decode(message).events for message in messages])) == rows(events)
    independent = STORES[False].deserialize_cdr(messages[0], type_name)
    assert (independent.width, independent.height) == (640, 480)
    assert independent.events[1].x == events.x[1] if type_name == ARRAY else independent.encoding == name


@pytest.fixture(scope="module")
def stream():
    return simulated_stream((160, 120), 200_000, 20_000)


@pytest.mark.parametrize("name", readers.FORMATS)
def test_the_timed_files_hold_the_events(name, stream, tmp_path):
    kind = readers.FORMATS[name]
    kind.write(path := tmp_path / f"events{kind.suffix}", stream.size, stream.events)
    kind.read(path)
    with open_events(path, stream.size) as recording:
        assert rows(Events.joined(list(recording))) == rows(stream.events)


def test_every_reader_and_output_gets_a_row(stream):
    assert [row[0] for row in readers.reading_table(stream).rows] == list(readers.FORMATS)
    times = dict(outputs_table(stream, Settings()).rows)
    assert all(float(times[name]) > 0 for name in ("twist", "tracks", "preview", "both into flow.h5"))


def test_a_simulated_stream_has_its_rate_and_every_estimate_is_timed_by_stage():
    stream = simulated_stream((160, 120), 200_000, 100_000)
    assert (len(stream.events), stream.seconds) == (100_000, pytest.approx(0.5, rel=0.01))
    timed = list(timed_estimates(FlowEstimator(stream.size), stream.events))
    assert len(timed) == pytest.approx(30, abs=1)
    result, stages = timed[-1]
    assert result.t_ns == stream.events.t[-1]
    assert np.isfinite(result.flow).any()
    assert sorted(stages) == sorted(STAGES)
