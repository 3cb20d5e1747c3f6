"""Building a commit, by the shortest way that gives what a clean build would."""
