"""The reference interpreter of `expressions` and `statements`, and its tables of meanings."""
