"""Running stages as Dask tasks, on a cluster or without one."""
