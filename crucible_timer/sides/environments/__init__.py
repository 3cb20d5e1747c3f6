"""The Pythons in which sides run: this one with a commit on top, or with other packages."""
