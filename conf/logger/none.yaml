# No experiment tracker: results are only in the run's folder.
mode: disabled
