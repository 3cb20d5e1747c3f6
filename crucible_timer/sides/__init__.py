"""A commit or a working tree, in an environment, built and importable."""
