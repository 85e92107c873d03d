"""One module per command. Its docstring is its `--help`, so heavy imports wait until `run`."""
