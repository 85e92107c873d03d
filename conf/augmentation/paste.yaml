# Copy-paste of rare small objects onto similar water, then the papers' augmentation.
defaults: [paper, _self_]

multiplication:
  _target_: openwater.transforms.SmallObjectMultiplication
  copies: null # enough to make the data's classes about equally frequent
  blend: true
