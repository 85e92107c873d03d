# No pooling block.
_target_: openwater.parts.NoPooling
