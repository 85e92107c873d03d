_target_: openwater.parts.RFB
