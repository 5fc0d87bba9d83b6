"""Files in the layouts of MVSEC and DSEC, written without the code under test."""

import json
import struct
import zlib

import h5py
import hdf5plugin
import numpy as np
import pytest

from radflow_ros.cli.main import main
from radflow_ros.events.batch import Events

UNIX = 1_504_645_177  # seconds
T_OFFSET = 49_599_300_523  # µs


def evaluate(capsys, *words):
    main(["evaluate", *map(str, words), "--json"])
    return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)


def refusal(capsys, *words):
    with pytest.raises(SystemExit) as stop:
        main(["evaluate", *map(str, words)])
    out, err = capsys.readouterr()
    assert stop.value.code and not out and "Traceback" not in err
    return err.splitlines()[-1]


def noise(size, seconds, count, seed=0):
    """On whole microseconds."""
    rng = np.random.default_rng(seed)
    t = np.sort(rng.integers(0, round(seconds * 1e6), count)) * 1000
    return Events.of(t, rng.integers(0, size[0], count), rng.integers(0, size[1], count), rng.integers(0, 2, count))


def write_mvsec_data(path, events, frame_seconds):
    """The right camera is a decoy. Times are from UNIX."""
    with h5py.File(path, "w") as file:
        for side, x, delay in (("left", events.x, 0), ("right", events.x[::-1], 0.007)):
            camera = file.create_group(f"davis/{side}")
            camera["events"] = np.column_stack([x, events.y, UNIX + events.t / 1e9, 2.0 * events.p - 1])
            camera["image_raw_ts"] = UNIX + delay + np.asarray(frame_seconds)
            camera["image_raw_event_inds"] = np.searchsorted(events.t / 1e9, frame_seconds)
            camera.create_dataset("image_raw", (len(frame_seconds), 260, 346), np.uint8)
    return path


def write_mvsec_truth(path, seconds, flow, save=np.savez):
    """`flow` is (frames, height, width, 2)."""
    times, flow = UNIX + np.asarray(seconds), np.asarray(flow, np.float64)
    if path.suffix == ".npz":
        save(path, timestamps=times, x_flow_dist=flow[..., 0], y_flow_dist=flow[..., 1])
    else:
        with h5py.File(path, "w") as file:
            file["davis/left/flow_dist"], file["davis/left/flow_dist_ts"] = flow.transpose(0, 3, 1, 2), times
    return path


def write_dsec_events(folder, events, rectify_map):
    folder.mkdir(parents=True)
    t = (events.t // 1000).astype(np.uint32)
    with h5py.File(folder / "events.h5", "w") as file:
        columns = {"t": t, "x": events.x.astype("u2"), "y": events.y.astype("u2"), "p": events.p.astype("u1")}
        for name, column in columns.items():
            file.create_dataset(f"events/{name}", data=column, **hdf5plugin.Blosc(cname="zstd", clevel=1))
        file["t_offset"] = np.int64(T_OFFSET)
        file["ms_to_idx"] = np.searchsorted(t, np.arange(0, t[-1], 1000)).astype(np.uint64)
    with h5py.File(folder / "rectify_map.h5", "w") as file:
        file["rectify_map"] = rectify_map.astype(np.float32)


def write_dsec_flow(images, timestamps, intervals):
    """Each interval is (from µs, to µs, displacement, valid), without T_OFFSET."""
    images.mkdir(parents=True)
    lines = ["# from_timestamp_us, to_timestamp_us"]
    for index, (start, end, moved, valid) in enumerate(intervals):
        (images / f"{2 * index + 8:06}.png").write_bytes(png16(np.dstack([np.rint(moved * 128 + 32768), valid])))
        lines.append(f"{T_OFFSET + start}, {T_OFFSET + end}")
    timestamps.write_text("\n".join(lines) + "\n")


def png16(rgb):
    """From the PNG specification, so that no library's channel order comes into it."""

    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = struct.pack(">IIBBBBB", rgb.shape[1], rgb.shape[0], 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rgb.astype(">u2")))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
