"""Finding by experiment which kernel suits the data."""
