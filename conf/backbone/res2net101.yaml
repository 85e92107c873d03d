# Res2Net-101 (26w×4s, deep stem) with ImageNet weights.
defaults: [resnet50, _self_]

name: res2net101d.in1k
