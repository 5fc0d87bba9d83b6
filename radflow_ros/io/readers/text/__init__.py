"""Text and CSV files of events."""
