# YOLO11's backbone, of C3k2 blocks and C2PSA.
_target_: openwater.parts.Yolo11Backbone
family: ${model.family}
unit: null # replaces each bottleneck
attention: null # follows the stages of attention_levels
attention_levels: [3, 4, 5]
