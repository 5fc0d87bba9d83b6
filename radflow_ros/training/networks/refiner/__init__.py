"""The shipped network: `tiny`, `small` and `large`."""
