"""Scenes on which event-camera flow tends to be confidently wrong, and the simulator that films them."""
