# YoloOW's anchor-based head, with nine anchors on three levels.
_target_: openwater.parts.AnchoredHead
anchors: # [width, height] in pixels, for each level from the finest
  - [[6, 6], [8, 10], [12, 16]]
  - [[22, 14], [20, 24], [34, 24]]
  - [[32, 38], [62, 26], [64, 50]]
balance: [4.0, 1.0, 0.4] # of each level's objectness loss
box_gain: 0.05
objectness_gain: 0.7
class_gain: 0.3
nms_iou: 0.7
