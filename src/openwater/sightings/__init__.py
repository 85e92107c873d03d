"""From the detections of a flight to a short, ranked list of sightings, each with a close-up and a place."""
