"""Experiments that train models and compare them."""
