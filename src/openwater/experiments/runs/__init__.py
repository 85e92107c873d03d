"""One run: its identity, its folder, its training and its result."""
