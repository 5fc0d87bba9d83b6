"""The loss terms. Each has one value a sample, and is named as in a recipe's `loss`."""
