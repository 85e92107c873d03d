_target_: openwater.parts.CGAFusionNeck
levels: ${model.levels}
family: ${model.family}
