"""Target assignment and box losses."""
