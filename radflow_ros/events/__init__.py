"""The batch of events, the ring buffer and the filters."""
