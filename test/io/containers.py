"""Writers of a table (t, x, y, p) in each container that fixes neither unit nor types."""

import gzip
import zipfile

import h5py
import numpy as np
import scipy.io


def write_h5(path, datasets, attributes=(), **options):
    with h5py.File(path, "w", **options) as file:
        file.attrs.update(attributes)
        for name, values in datasets.items():
            file[name] = values
    return path


def named(columns, names="txyp"):
    return dict(zip(names, columns, strict=True))


def records(columns):
    t, x, y, p = columns
    return np.rec.fromarrays([x, y, p, t], names=["x", "y", "p", "t"])


def matrix(columns):
    return np.column_stack(
        [column.astype(np.float64 if columns[0].dtype.kind == "f" else np.int64) for column in columns]
    )


def as_text(columns):
    return "".join(f"{t!r} {x} {y} {p}\n" for t, x, y, p in zip(*(column.tolist() for column in columns), strict=True))


def _text(path, columns):
    path.write_text(as_text(columns))


def _gzip(path, columns):
    path.write_bytes(gzip.compress(as_text(columns).encode(), 1))


def _zip(path, columns):
    """As the Event Camera Dataset comes."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("imu.txt", "0.1 0 0 1 0 0 0\n")
        archive.writestr("events.txt", as_text(columns))
        archive.writestr("__MACOSX/._events.txt", "")


def _matlab_v73(path, columns):
    """MATLAB puts its own header in a user block, and stores a column as a row."""
    rows = [column[None] for column in columns]
    write_h5(path, named(rows, ["TD/ts", "TD/x", "TD/y", "TD/p"]), userblock_size=512)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def _saved_by(save):
    def write(path, columns):
        with path.open("wb") as file:
            save(file, columns)

    return write


def _dsec(path, columns):
    write_h5(path, {**named(columns, [f"events/{name}" for name in "txyp"]), "ms_to_idx": [0]})


WRITERS = {
    "text": _text,
    "gzip": _gzip,
    "zip": _zip,
    "HDF5 columns": lambda path, columns: write_h5(path, named(columns)),
    "HDF5 with DSEC's marker": _dsec,
    "HDF5 rows": lambda path, columns: write_h5(path, {"data": records(columns)}),
    "HDF5 matrix": lambda path, columns: write_h5(path, {"events": matrix(columns)}),
    "npy rows": _saved_by(lambda file, columns: np.save(file, records(columns))),
    "npy matrix": _saved_by(lambda file, columns: np.save(file, matrix(columns))),
    "npy 4 x N": _saved_by(lambda file, columns: np.save(file, matrix(columns).T.copy())),
    "npz columns": _saved_by(lambda file, columns: np.savez_compressed(file, **named(columns))),
    "npz Fortran": _saved_by(lambda file, columns: np.savez(file, np.asfortranarray(matrix(columns)))),
    "mat": _saved_by(lambda file, columns: scipy.io.savemat(file, named(columns, ["ts", "x", "y", "pol"]))),
    "mat struct": _saved_by(lambda file, columns: scipy.io.savemat(file, {"aedat": {"data": named(columns)}})),
    "mat matrix": _saved_by(lambda file, columns: scipy.io.savemat(file, {"run3": matrix(columns)})),
    "mat v7.3": _matlab_v73,
}


def write(container, path, columns):
    WRITERS[container](path, [np.asarray(column) for column in columns])
    return path
