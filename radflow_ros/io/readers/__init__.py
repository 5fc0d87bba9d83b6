"""Files and attached cameras as recordings."""
