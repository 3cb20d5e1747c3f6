"""Which files a side sees, and where what it writes goes."""
