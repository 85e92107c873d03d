"""The training loop: Lightning modules, optimiser, EMA and the fast step."""
