# A neck with context and spatial feature calibration (CSFCN).
_target_: openwater.parts.CSFCNNeck
levels: ${model.levels}
family: ${model.family}
