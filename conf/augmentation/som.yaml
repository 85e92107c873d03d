# DFLM-YOLO's small object multiplication (SOM), then the papers' augmentation.
defaults: [paper, _self_]

multiplication:
  _target_: openwater.transforms.SmallObjectMultiplication
  copies: {boat: 2, jetski: 7, life_saving_appliances: 39, buoy: 15}
