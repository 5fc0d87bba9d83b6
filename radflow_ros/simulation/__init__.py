"""Layered scenes with exact flow, and the sensor that turns them into events."""
