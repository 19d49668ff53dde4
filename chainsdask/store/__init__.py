"""The Zarr layout of models and runs."""
