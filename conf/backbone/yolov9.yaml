# YOLOv9's GELAN backbone.
_target_: openwater.parts.Yolov9Backbone
family: ${model.family}
unit: null # replaces each bottleneck
attention: null # follows the stages of attention_levels
attention_levels: [3, 4, 5]
