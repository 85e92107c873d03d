# ResNet-101 with ImageNet weights.
defaults: [resnet50, _self_]

name: resnet101.tv_in1k
