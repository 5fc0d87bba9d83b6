"""The networks, each a round that improves an estimate."""
