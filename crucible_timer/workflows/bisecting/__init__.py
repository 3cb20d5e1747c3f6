"""Finding the commit or the release that made a case slower."""
