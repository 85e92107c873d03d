"""What training does to a frame before the network sees it."""
