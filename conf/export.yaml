defaults:
  - _self_
  - data: seadronessee # read only for int8

weights: null # a .safetensors or .pt file or a run's folder
trust: [] # modules of your own that those weights may name
format: onnx # or openvino
precision: fp32 # or fp16; openvino also has int8
frame_size: null # a camera's WIDTHxHEIGHT, such as 1920x1080, fixes the input's shape at one such frame
image_size: null # the long side to which frames are resized; null is the model's own
views: # as for `train`; null keeps the model's own
  {tile: null, overlap: null, whole_frame: null, flip: null, scales: null, margin: null, second_look: null, first_pass: null}
classes: null # rename, merge or drop the model's classes, as {person:swimmer,car:null}; * is every other class
threshold: null # to store in place of the model's, as for predict
recall: null
device: cpu # where the original runs when the export is compared with it: or gpu, cuda:1 or mps
calibration_images: 300 # for int8, spread evenly over the training split
output: null # null is a folder of its own under outputs/export/
