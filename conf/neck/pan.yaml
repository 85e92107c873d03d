# The path aggregation network (PAN) of the YOLOs, built from the model's own blocks.
_target_: openwater.parts.PAN
levels: ${model.levels}
family: ${model.family}
