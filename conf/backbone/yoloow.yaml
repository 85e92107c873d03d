# YoloOW's backbone.
_target_: openwater.parts.YoloOWBackbone
family: ${model.family}
unit: null # replaces each layer of a chain but its first
attention: null # follows the stages of attention_levels
attention_levels: [3, 4, 5]
