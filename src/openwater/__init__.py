"""Small-object detection in drone imagery over open water."""
