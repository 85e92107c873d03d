# FocalNet's focal modulation block.
_target_: openwater.parts.FocalModulation
