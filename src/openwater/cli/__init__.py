"""Arguments → one API call → the terminal."""
