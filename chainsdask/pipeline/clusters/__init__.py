"""Starting, joining and feeding Dask clusters."""
