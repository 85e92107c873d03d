"""From what the readers found to the splits that a run uses."""
