"""The processes that run a side's code, and the host's handles on them."""
