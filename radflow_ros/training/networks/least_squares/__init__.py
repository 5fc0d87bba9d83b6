"""The `least-squares` network: hand-built equations that a small U-Net weighs. It learns quickest from scratch."""
