predictions: null # the folder that `predict` wrote
source: null # where the footage is now; null is where it was searched
output: null # null is the folder of the predictions
people: null # the classes to rank first, as [swimmer,kayaker]; null takes those with names such as swimmer or person
max_gap: 5 # seconds for which an object may go undetected and still be the same sighting
telemetry: null # a CSV, an SRT or SeaDronesSee's JSON; null reads each photo's own, and the file beside each video
takeoff_height: null # metres from the water up to where the drone took off
field_of_view: null # degrees from the picture's left edge to its right, unzoomed, where the files give none
coordinate_order: null # latitude_first or longitude_first, for an SRT that does not settle it
