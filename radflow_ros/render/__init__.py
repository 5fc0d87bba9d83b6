"""Pictures and video of flow."""
