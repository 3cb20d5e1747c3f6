"""The workers, and the one loop that takes them through the cases of any number of sides."""
