"""The node that turns events into flow."""
