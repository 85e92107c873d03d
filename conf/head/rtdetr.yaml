# RT-DETR's transformer decoder. It needs the rtdetr extra.
_target_: openwater.parts.RTDetrHead
depth: 3
queries: 300 # no image gets more boxes than this
denoising: 100 # noised copies of an image's objects, in training
l1_gain: 5
giou_gain: 2
nms_iou: 1.0 # suppresses nothing
