"""MVSEC's files and protocols."""
