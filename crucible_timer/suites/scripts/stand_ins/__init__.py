"""What replaces a timing helper while a script runs, so that its call becomes a case."""
