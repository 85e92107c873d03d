_target_: openwater.parts.FocalModulation
