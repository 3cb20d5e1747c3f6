"""Whole programs, each run of which is one round of all their cases."""
