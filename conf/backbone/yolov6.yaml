# YOLOv6's backbone, in its re-parameterised form.
_target_: openwater.parts.Yolov6Backbone
family: ${model.family}
unit: null # replaces each layer of a chain but its first
attention: null # follows the stages of attention_levels
attention_levels: [3, 4, 5]
