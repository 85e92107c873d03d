# Subtle-YOLOv8's neck.
_target_: openwater.parts.SubtleNeck
levels: ${model.levels}
family: ${model.family}
as_released: ${oc.select:model.as_released,false}
