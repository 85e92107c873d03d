"""Images → feature pyramid."""
