"""The most that we read in one piece. Each is checked before memory is allocated for it."""

MAX_MESSAGE_BYTES = 256 << 20
MAX_MESSAGE_EVENTS = 1 << 25  # One evt3 word can hold twelve events, so bytes alone do not bound them.
MAX_CHUNK_BYTES = 2 * MAX_MESSAGE_BYTES  # one compressed chunk of a bag or HDF5 file, once unpacked
MAX_MAT_BYTES = 512 << 20  # a MATLAB file before v7.3, which is loaded whole
MAX_BATCH_EVENTS = 1 << 18
MAX_TIME_NS = 1 << 62  # the year 2116; differences between such times still fit int64
