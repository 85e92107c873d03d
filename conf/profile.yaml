defaults:
  - runtime
  - _self_
  - model: yolo11n
  # Experiments may choose these, though none of them changes a model.
  - data: null
  - recipe: null
  - assigner: null
  - box_loss: null
  - class_loss: null
  - augmentation: null
  - logger: null
  - callbacks: null
  - experiment: null

num_classes: 5
speed: true # false only counts
layers: false # true lists every layer with its output shape; a number lists the blocks down to that depth
output: null # null is a folder of its own under outputs/profile/
