"""The camera's velocity from flow."""
