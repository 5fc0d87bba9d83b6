"""What `radflow evaluate` runs, one file for each kind of data."""
