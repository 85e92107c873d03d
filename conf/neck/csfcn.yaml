_target_: openwater.parts.CSFCNNeck
levels: ${model.levels}
family: ${model.family}
