"""Files of named arrays: HDF5, NumPy and MATLAB."""
