# Faster R-CNN's two stages: a region proposal network and a box head.
_target_: openwater.parts.RCNNHead
anchor_scale: 8 # an anchor's side, in strides
assigner:
  _target_: openwater.parts.MaxIoUAssigner
  positive_iou: 0.7
  background_iou: 0.3
  least_iou: 0.3 # 0 gives anchors to objects too small to reach this with any
anchor_sampler:
  _target_: openwater.parts.Sampler
  count: 256
  positive_share: 0.5
proposals: 1000
region_sampler:
  _target_: openwater.parts.Sampler
  count: 512
  positive_share: 0.25
delta_loss: null # L1
nms_iou: 0.5
