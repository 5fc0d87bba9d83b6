"""Feature tracks from flow and events."""
