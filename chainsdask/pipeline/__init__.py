"""The jobs, and the Dask clusters that they run on."""
