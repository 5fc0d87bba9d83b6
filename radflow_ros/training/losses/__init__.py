"""What training minimises. Each term has one value a sample."""
