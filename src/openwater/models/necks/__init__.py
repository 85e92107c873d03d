"""Feature pyramid → feature pyramid."""
