_target_: openwater.parts.PAN
levels: ${model.levels}
family: ${model.family}
