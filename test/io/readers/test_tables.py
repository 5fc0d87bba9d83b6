"""One rule for units, precision and polarity, in every container."""

import gzip
import pickle
import re
import zipfile

import h5py
import numpy as np
import pytest
from containers import WRITERS, as_text, named, records, write, write_h5
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import cut, peak_memory, read, read_damaged, size_of
from wire_formats import EPOCH_NS, random_events, rows

from radflow_ros.errors import RadflowError
from radflow_ros.io.readers.arrays import matlab
from radflow_ros.io.readers.arrays import recording as arrays
from radflow_ros.io.readers.text import source

SIZE = (96, 72)
EVENTS = random_events(1000, SIZE, first_ns=5_118_000)
ROWS = rows(EVENTS)
MICROS, SECONDS = EVENTS.t // 1000, EVENTS.t / 1e9
NS_PER = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
POLARITIES = {
    "0 and 1": lambda p: p.astype("u1"),
    "signs": lambda p: 2 * p - 1,
    "float signs": lambda p: 2.0 * p - 1,
    "bool": lambda p: p.astype(bool),
    "signs as uint8": lambda p: (2 * p - 1).astype("u1"),
    "signs as uint32": lambda p: (2 * p - 1).astype("u4"),
}
every_container = pytest.mark.parametrize("container", WRITERS)


def with_times(t, p=EVENTS.p):
    return [t, EVENTS.x, EVENTS.y, p]


@every_container
def test_the_same_events_give_the_same_result_or_a_message_that_names_the_cause(tmp_path, container):
    @settings(max_examples=25)
    @given(
        st.sampled_from(sorted(NS_PER)),
        st.sampled_from(["i8", "u8", "f8", "f4"]),
        st.sampled_from(["u1", "i2", "u2", "f4", "f8"]),
        st.sampled_from(sorted(POLARITIES)),
        st.sampled_from([0, 5_118_000, 3 * 10**9, 5000 * 10**9, EPOCH_NS]),
        st.sampled_from([2, 20, 400]),
    )
    def check(unit, time_type, pixel_type, polarity, first_ns, step_us):
        events = random_events(400, SIZE, first_ns, step_us)
        unit = "us" if time_type[0] != "f" and unit in ("s", "ms") else unit
        t = (events.t / np.longdouble(NS_PER[unit])).astype(time_type)
        x, y = events.x.astype(pixel_type), events.y.astype(pixel_type)
        path = write(container, tmp_path / "events", [t, x, y, POLARITIES[polarity](events.p)])
        # A float keeps only so much of a time.
        error_ns = 4 * np.spacing(t.astype("f4" if time_type == "f4" else "f8").max()) * NS_PER[unit]
        for options in ({}, {"time_unit": unit}):
            try:
                found = np.array(read(path, size=SIZE, **options))
            except RadflowError as error:
                is_coarse = error_ns > 400_000 and "float32" in str(error)
                assert is_coarse or (not options and "--time-unit" in str(error))
            else:
                assert np.array_equal(found[:, 1:], np.array(rows(events))[:, 1:])
                is_exact = time_type[0] != "f" or (time_type == "f8" and first_ns < EPOCH_NS)
                assert np.abs(found[:, 0] - events.t).max() <= (0 if is_exact else min(error_ns + 1, 100_000))

    check()


@every_container
def test_seconds_need_no_option_whatever_the_suffix(tmp_path, container, monkeypatch, caplog):
    monkeypatch.setattr(arrays, "MAX_BATCH_EVENTS", 64)
    path = write(container, tmp_path / "events.bag", with_times(SECONDS))
    assert read(path, size=SIZE) == ROWS
    assert read(path, size=SIZE, start=0.007) == [row for row in ROWS if row[0] >= 12_118_000]
    assert not caplog.messages


@every_container
@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (with_times((EVENTS.t / 1e6).astype("f4")), "--time-unit"),
        (with_times(EVENTS.t / 1e6 + np.arange(1000) * 1e-6), "--time-unit"),
        (with_times((SECONDS + 1.7e9).astype("f4")), "all equal.*float32"),
        (with_times((SECONDS * 10 + 5000).astype("f4").astype("f8")), "float32|--time-unit"),
        (with_times(SECONDS, np.arange(1000) % 4), "polarity"),
        (with_times(SECONDS, 255 * EVENTS.p.astype("u1")), "0 and 255"),
    ],
    ids=["float32 ms", "ms with six decimals", "Unix time in float32", "uptime in float32", "0 to 3", "0 and 255"],
)
def test_every_container_refuses_alike(tmp_path, container, columns, cause):
    with pytest.raises(RadflowError, match=cause):
        read(write(container, tmp_path / "events", columns), size=SIZE)


def test_float32_milliseconds_are_exact_once_the_unit_is_given(tmp_path):
    path = write_h5(tmp_path / "a.h5", named(with_times((EVENTS.t / 1e6).astype("f4"))))
    assert read(path, size=SIZE, time_unit="ms") == ROWS


def test_float32_is_refused_where_it_becomes_too_coarse(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "MAX_BATCH_EVENTS", 3000)
    t = np.concatenate([np.arange(3000) * 1e-5, 5000 + np.arange(3000) * 1e-5]).astype("f4")
    with pytest.raises(RadflowError, match=r"float32 times step by 0\.00049 s"):
        read(write_h5(tmp_path / "a.h5", named([t, *np.ones((3, 6000), "u1")])), size=SIZE)


def test_a_recording_in_seconds_that_begins_at_rest_needs_no_option(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "MAX_BATCH_EVENTS", 2000)
    micros = np.concatenate([np.arange(9000) * 1001, 10**7 + np.arange(9000) * 7])
    path = write_h5(tmp_path / "a.h5", named([micros / 1e6, *np.ones((3, 18_000), "u1")]))
    assert [row[0] for row in read(path, size=SIZE)] == (1000 * micros).tolist()


@pytest.mark.parametrize("t", [SECONDS, EVENTS.t / 1e6, MICROS, EVENTS.t], ids=list(NS_PER))
def test_the_index_of_milliseconds_shows_the_unit(tmp_path, t):
    index = EVENTS.t.searchsorted(np.arange(15) * 10**6)
    datasets = {**named(with_times(t), [f"events/{name}" for name in "txyp"]), "ms_to_idx": index}
    assert read(write_h5(tmp_path / "a.h5", datasets), size=SIZE) == ROWS


def test_a_unit_in_an_attribute(tmp_path):
    with h5py.File(write_h5(tmp_path / "a.h5", named(with_times(MICROS))), "a") as file:
        file["t"].attrs["units"] = np.bytes_("Microseconds")
    assert read(tmp_path / "a.h5", size=SIZE) == ROWS


@pytest.mark.parametrize("options", [{}, {"columns": "t,x,y,p"}])
def test_v2es_matrix_whose_off_is_the_largest_uint32(tmp_path, options):
    path = write_h5(tmp_path / "a.h5", {"events": np.column_stack(with_times(MICROS, 2 * EVENTS.p - 1)).astype("u4")})
    assert read(path, size=SIZE, time_unit="us", **options) == ROWS


def test_metavisions_rows_and_event_utils_columns_state_their_size(tmp_path):
    triggers = np.zeros(3, [("p", "i2"), ("t", "i8"), ("id", "i2")])
    datasets = {"CD/events": records(with_times(MICROS)), "EXT_TRIGGER/events": triggers}
    metavision = write_h5(tmp_path / "a.hdf5", datasets, {"geometry": "96x72"})
    datasets = named(with_times(SECONDS, EVENTS.p > 0), [f"events/{name}s" for name in "txyp"])
    event_utils = write_h5(tmp_path / "b.h5", datasets, {"sensor_resolution": [72, 96]})
    assert [(read(path), size_of(path)) for path in (metavision, event_utils)] == [(ROWS, SIZE)] * 2


def test_a_missing_ecf_filter_is_named(tmp_path):
    table = records(with_times(MICROS))
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        dataset = file.create_dataset("CD/events", (1000,), table.dtype, compression=0x8ECF, allow_unknown_filter=True)
        dataset.id.write_direct_chunk((0,), b"packed")
    with pytest.raises(RadflowError, match=r"Prophesee's ECF filter.*HDF5_PLUGIN_PATH"):
        read(tmp_path / "a.hdf5", size=SIZE)


def test_an_npz_of_whole_microseconds_asks_for_its_unit_and_size(tmp_path):
    np.savez(tmp_path / "a.npz", **named(with_times(MICROS)))
    for options, cause in (({}, "--time-unit"), ({"time_unit": "us"}, "--size")):
        with pytest.raises(RadflowError, match=cause):
            read(tmp_path / "a.npz", **options)
    assert read(tmp_path / "a.npz", size=SIZE, time_unit="us") == ROWS


def test_pickles_are_never_loaded(tmp_path, monkeypatch):
    objects = np.array(named(with_times(SECONDS)))
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "b.npz", settings=objects, width=objects, **named(with_times(SECONDS)))
    monkeypatch.setattr(pickle, "load", pytest.fail)
    with pytest.raises(RadflowError, match="pickled"):
        read(tmp_path / "a.npy", size=SIZE)
    assert read(tmp_path / "b.npz", size=SIZE) == ROWS


def test_a_mat_file_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(matlab, "MAX_MAT_BYTES", 1000)
    with pytest.raises(RadflowError, match=r"-v7\.3"):
        read(write("mat", tmp_path / "a.mat", with_times(SECONDS)), size=SIZE)


@pytest.mark.parametrize("container", ["gzip", "npy rows", "npy matrix"])
def test_a_truncated_stream_gives_what_is_whole(tmp_path, container, caplog):
    whole = read(cut(write(container, tmp_path / "events", with_times(SECONDS)), 0.7), size=SIZE)
    assert 600 < len(whole) < 750
    assert whole == ROWS[: len(whole)]
    assert "truncated" in caplog.text


@pytest.mark.parametrize("container", ["gzip", "zip", "npy rows", "npy 4 x N", "npz columns", "npz Fortran"])
def test_damaged_files_give_events_or_our_error(tmp_path, container):
    content = write(container, tmp_path / "events", [column[:30] for column in with_times(SECONDS)]).read_bytes()

    @given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 255)), max_size=3), st.just(1) | st.floats(0.02, 1))
    def check(changes, share):
        read_damaged(tmp_path / "events", content[: int(share * len(content))], changes)

    check()


@pytest.mark.parametrize("container", ["gzip", "zip", "HDF5 rows", "npy 4 x N", "npz columns"])
def test_ten_times_the_length_takes_the_same_memory(tmp_path, container, monkeypatch):
    monkeypatch.setattr(arrays, "MAX_BATCH_EVENTS", 2000)
    monkeypatch.setattr(source, "_BLOCK_BYTES", 40_000)

    def peak(count):
        events = random_events(count, SIZE)
        path = write(container, tmp_path / "events", [events.t / 1e9, events.x, events.y, events.p])
        return peak_memory(path, count, size=SIZE)

    peak(100)  # loads the reader
    assert peak(80_000) < 1.2 * peak(8000)


def test_a_zip_of_several_recordings_asks_which(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("day/events.txt", as_text(with_times(SECONDS)))
        archive.writestr("night/events.txt", as_text(with_times(SECONDS + 1)))
    with pytest.raises(RadflowError, match=re.escape("day/events.txt, night/events.txt")):
        read(tmp_path / "a.zip", size=SIZE)
    assert read(tmp_path / "a.zip", size=SIZE, topic="day") == ROWS


def test_another_format_in_a_gzip_must_be_unpacked(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(write("mat", tmp_path / "a.mat", with_times(SECONDS)).read_bytes()))
    with pytest.raises(RadflowError, match="unpack it first"):
        read(tmp_path / "a.gz")
