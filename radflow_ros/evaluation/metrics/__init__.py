"""Measures of flow and of its sigma."""
