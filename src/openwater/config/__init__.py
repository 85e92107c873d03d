"""Composing Hydra configs, and the typed settings of each command."""
