"""Reading and writing what is stored."""
