"""Measurements that docs/performance.md records."""
