"""Verdicts in, comment out."""
