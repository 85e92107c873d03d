# The asymptotic feature pyramid network (AFPN), which fuses one more level at each stage.
_target_: openwater.parts.AFPN
levels: ${model.levels}
family: ${model.family}
