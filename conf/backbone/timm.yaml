# Any timm model, chosen by backbone.name; MobileNetV4 by default.
_target_: openwater.parts.TimmBackbone
family: ${model.family}
name: mobilenetv4_conv_small
pretrained: false # true downloads the weights from huggingface.co; check their licence
