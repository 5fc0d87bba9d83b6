"""The real node's rate, latency and load, over DDS."""
