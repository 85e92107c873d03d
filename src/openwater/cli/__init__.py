"""Arguments → config → one call."""
