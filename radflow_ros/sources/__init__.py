"""Bytes to events: message decoders and file readers."""
