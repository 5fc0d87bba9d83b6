"""The networks, each an iteration that improves an estimate."""
