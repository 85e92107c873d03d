"""Readers, one per format. Each turns label files into the same raw records."""
