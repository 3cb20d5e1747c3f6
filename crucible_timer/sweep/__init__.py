"""A history measured on many GPUs, through Dask distributed."""
