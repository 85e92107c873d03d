# RT-DETR's hybrid encoder. It needs the rtdetr extra.
_target_: openwater.parts.HybridEncoder
levels: ${model.levels}
family: ${model.family}
expansion: 0.5
