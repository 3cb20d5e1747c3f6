"""Our results in asv's own objects and files."""
