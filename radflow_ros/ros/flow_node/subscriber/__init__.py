"""The way in for events: their subscription, the queue before decoding, and notices about the driver."""
