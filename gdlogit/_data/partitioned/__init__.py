"""Dask collections as a source of rows. Nothing here is imported until one is passed."""
