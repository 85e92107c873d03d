defaults:
  - runtime
  - _self_

source: null # an image, a folder, a video, a camera's number or a stream's URL
output: null # null is a new folder under outputs/predict/; a stopped search resumes in its own
classes: null # rename, merge or drop the model's classes, as {person:swimmer,car:null}; * is every other class
threshold: null # the least score: one for every class, or some by name as {swimmer:0.1}; null is the stored ones
recall: null # take the thresholds that gave this recall on validation
draw: true # write annotated pictures or a video
batch_size: null # null is 1 on a CPU and up to 16 on a GPU
max_frames: null # of each video or live source
give_up_after: null # seconds without a frame from a live source; null reconnects for ever
