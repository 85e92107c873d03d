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
frames_per_second: null # search only so many frames of each second of video; null is every frame
give_up_after: null # seconds without a frame from a live source; null reconnects for ever
precision: auto # bf16 or fp16 where the device computes in it and the model passes a check; or fp32, bf16 or fp16
cuda_graph: auto # on an NVIDIA GPU, replay a graph once it has matched the plain pass; or true or false
