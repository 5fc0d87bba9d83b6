"""What `radflow bench` measures."""
