"""Rows that stay on a Dask cluster's workers, as a Gram. Dask is imported only when it is used."""
