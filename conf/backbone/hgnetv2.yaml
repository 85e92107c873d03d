# HGNetV2, the light backbone that DFLM-YOLO is compared with.
_target_: openwater.parts.HGNetV2Backbone
family: ${model.family}
attention: null
attention_levels: [3, 4, 5]
