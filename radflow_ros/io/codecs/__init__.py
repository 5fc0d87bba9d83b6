"""Wire formats: the bytes of messages and sensor streams."""
