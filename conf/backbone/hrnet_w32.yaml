# HRNetV2-W32 with ImageNet weights.
defaults: [resnet50, _self_]

name: hrnet_w32.ms_in1k
raw_branches: true
frozen_stem: false
