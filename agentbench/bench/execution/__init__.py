"""Runs a plan's cases: in this process, in a subprocess or on dask."""
