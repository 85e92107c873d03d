# ResNet-50 with ImageNet weights.
# It is frozen as MMDetection fine-tunes it. Untrained weights are not worth freezing.
defaults: [timm, _self_]

name: resnet50.tv_in1k
pretrained: true # downloads from huggingface.co
frozen_statistics: ${.pretrained}
frozen_stem: ${.pretrained}
