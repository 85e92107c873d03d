"""Feature pyramid → losses or detections."""
