"""A results folder, read as series."""
