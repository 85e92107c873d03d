"""Faster ways to take the training step, and the trial that proves each on the user's own device."""
