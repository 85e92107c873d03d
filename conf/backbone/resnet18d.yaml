# ResNet-18-D with ImageNet weights and nothing frozen, as in RT-DETR-R18.
defaults: [timm, _self_]

name: resnet18d.ra2_in1k
pretrained: true # downloads from huggingface.co
