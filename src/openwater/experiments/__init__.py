"""Run identity, run folders, sweeps and reports."""
