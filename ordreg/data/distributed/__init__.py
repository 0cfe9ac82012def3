"""Reading a Dask frame, whose rows stay in their partitions."""
