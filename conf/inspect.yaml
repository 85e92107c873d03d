defaults:
  - _self_
  - data: seadronessee
  - augmentation: paper # for the augmented samples
  - augmentation@som: som # for the class totals that the paper's counts would give

image_size: 640
levels: [3, 4, 5] # that the head reads; level i has stride 2^i
samples: 6
output: outputs/inspect
