"""Bytes to events, and results to files."""
