defaults:
  - runtime
  - _self_
  - data: seadronessee

predictions: null # a COCO results file from any tool, in place of weights
split: val
classes: null # rename, merge or drop the model's classes, as {person:swimmer,car:null}; * is every other class
nms_iou: null # the IoU above which two boxes of a class are one object; null is the model's own
corruptions: null # also score under simulated weather and camera faults: all, or some as [fog,glare]
name: null # of its row in a report; null takes the file's or the run's
output: null # null is a folder of its own under runs/
recall: null # choose each class's threshold for this recall, and not for the best F2 score
size_bins: aitod # for AP by size: edges in original pixels, as [8,16,32], or aitod, tinyperson or coco
store: false # write a copy of the weights that has the thresholds chosen here
speed: true # time the model too, if no run is training on its device
