_target_: openwater.parts.SPPF
