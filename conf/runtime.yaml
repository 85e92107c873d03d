# How `evaluate`, `profile` and `predict` run a model.
weights: null # a .safetensors, .pt, .onnx or .xml file, or the folder of a run or an export
trust: [] # modules of your own that those weights may name
image_size: null # the long side to which frames are resized; null is the model's own, with very large frames in pieces
views: # as for `train`; null keeps the model's own
  {tile: null, overlap: null, whole_frame: null, flip: null, scales: null, margin: null, second_look: null, first_pass: null}
device: auto # or cpu, gpu, cuda:1 or mps; exported models take the CPU unless told
precision: null # fp32 unless bf16, fp16 or auto is given
cuda_graph: false # true or auto replays the network as a CUDA graph; not yet run on a real GPU
