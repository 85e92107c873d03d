# A neck that fuses levels by content-guided attention (CGAFusion).
_target_: openwater.parts.CGAFusionNeck
levels: ${model.levels}
family: ${model.family}
