# YoloOW's spatial pyramid pooling inside a cross-stage block.
_target_: openwater.parts.SPPC
