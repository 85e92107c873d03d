# YOLO-Remote's Efficient-SPPF, which adds global maximum and average pooling.
defaults: [sppf, _self_]

global_context: true
