# YOLOv5's CSPDarknet backbone.
_target_: openwater.parts.CSPBackbone
family: ${model.family}
repeats: [3, 6, 9, 3] # at levels 2 to 5, times model.depth
unit: null # replaces each bottleneck
attention: null # follows the stages of attention_levels
attention_levels: [3, 4, 5]
