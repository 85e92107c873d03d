sightings: null # the folder that `openwater sightings` wrote
decisions: null # the file that review.html saved with "Save decisions"
output: null # by default a folder of this flight's own in outputs/negatives/
