"""Metrics, profiling and plots."""
