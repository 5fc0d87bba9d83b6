"""The node that replays a recording."""
