# The receptive field block (RFB), with parallel dilated convolutions.
_target_: openwater.parts.RFB
