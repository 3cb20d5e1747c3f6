"""The server, its workers, and the one loop that takes rounds."""
