# HRNet's neck, which joins all branches at the finest level and pools down from there.
_target_: openwater.parts.HRFPN
levels: ${model.levels}
family: ${model.family}
