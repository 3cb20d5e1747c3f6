"""The steps and drifts in a series of stored results."""
