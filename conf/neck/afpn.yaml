_target_: openwater.parts.AFPN
levels: ${model.levels}
family: ${model.family}
