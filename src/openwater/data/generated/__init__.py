"""Data sets that are built once and kept in the cache."""
