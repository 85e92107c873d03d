# YOLOv8's backbone, of C2f blocks.
_target_: openwater.parts.Yolov8Backbone
family: ${model.family}
unit: null # replaces each bottleneck
attention: null # follows the stages of attention_levels
attention_levels: [3, 4, 5]
