# How 0.1.0 defined the training of its experiments, for the manifests that it wrote without protocols.
# This is a record: it never follows a change in conf/.
experiments:
  - {names: [dflm_bc, dflm_bcd, mfef_a, mfef_ab, mfef_ab_four_heads, mfef_abc, mfef_abc_dysample,
     mfef_abc_faster, mfef_full, subtle_yolov8, yolo11n, yolo11n_cgafusion, yolo11n_csfcn,
     yolo11n_efficient_sppf, yolo11n_focal_modulation, yolo11n_imffnet, yolo11n_p2, yolo11n_rfb,
     yolo11n_slimneck, yolo11n_sppf_lska, yolo11s, yolo_remote, yolov10n, yolov10s, yolov5s, yolov6n, yolov8n,
     yolov8s, yolov8s_afpn, yolov8s_afpn_c2f, yolov8s_dsconv, yolov8s_dsconv_textbook, yolov8s_fb, yolov8s_fc,
     yolov8s_hgnetv2, yolov8s_lmfn, yolov9t], recipe: paper, augmentation: paper, pretrained: false}
  - {names: [faster_rcnn, gcnet, hrnet, libra_rcnn], recipe: one_x, augmentation: flip, pretrained: true}
  - {names: [dflm_full, yolov8s_som], recipe: paper, augmentation: som, pretrained: false}
  - {names: [ghm], recipe: one_x_clipped, augmentation: flip, pretrained: true}
  - {names: [openwater_n], recipe: highres_adamw, augmentation: paper, pretrained: false}
  - {names: [res2net], recipe: two_x, augmentation: flip, pretrained: true}
  - {names: [rtdetr_r18], recipe: rtdetr, augmentation: flip, pretrained: true}
  - {names: [tood], recipe: one_x_dense, augmentation: flip, pretrained: true}
  - {names: [varifocalnet], recipe: one_x_fast_biases, augmentation: flip, pretrained: true}
  - {names: [yoloow], recipe: yoloow, augmentation: paper, pretrained: false}
  - {names: [yolox_s], recipe: yolox, augmentation: paper, pretrained: false}
recipes:
  paper:
    {recipe: {_target_: openwater.recipes.SGDRecipe, epochs: 200, batch_size: 8, images_per_update: 64,
     lr: 0.01, final_lr_fraction: 0.01, momentum: 0.937, weight_decay: 0.0005, max_grad_norm: 10.0,
     warmup_epochs: 3, min_warmup_batches: 100, warmup_momentum: 0.8, warmup_bias_lr: 0.1, ema_decay: 0.9999,
     ema_ramp: 2000}, image_size: 640}
  one_x:
    {recipe: {_target_: openwater.recipes.SGDRecipe, epochs: 12, batch_size: 2, images_per_update: 16,
     average_loss: true, max_grad_norm: null, lr: 0.02, bias_lr_factor: 1, final_lr_fraction: 1,
     lr_drops: [0.6667, 0.9167], momentum: 0.9, nesterov: false, weight_decay: 0.0001, decay_biases: true,
     decay_norms: true, warmup_epochs: 0, min_warmup_batches: 0, min_warmup_updates: 500,
     warmup_lr_fraction: 0.001, ema_decay: 0, ema_ramp: 0}, image_size: 1344}
  one_x_clipped:
    {recipe: {_target_: openwater.recipes.SGDRecipe, epochs: 12, batch_size: 2, images_per_update: 16,
     average_loss: true, max_grad_norm: 35, lr: 0.01, bias_lr_factor: 1, final_lr_fraction: 1,
     lr_drops: [0.6667, 0.9167], momentum: 0.9, nesterov: false, weight_decay: 0.0001, decay_biases: true,
     decay_norms: true, warmup_epochs: 0, min_warmup_batches: 0, min_warmup_updates: 500,
     warmup_lr_fraction: 0.001, ema_decay: 0, ema_ramp: 0}, image_size: 1344}
  highres_adamw:
    {recipe: {_target_: openwater.recipes.AdamWRecipe, epochs: 200, batch_size: 8, images_per_update: 8,
     average_loss: true, max_grad_norm: 10.0, lr: 0.003, lr_decay: cosine, smooth_decay: true,
     final_lr_fraction: 0.01, weight_decay: 0.05, warmup_epochs: 0, min_warmup_batches: 50, ema_decay: 0.9999,
     ema_ramp: 2000}, image_size: 640}
  two_x:
    {recipe: {_target_: openwater.recipes.SGDRecipe, epochs: 24, batch_size: 2, images_per_update: 16,
     average_loss: true, max_grad_norm: null, lr: 0.02, bias_lr_factor: 1, final_lr_fraction: 1,
     lr_drops: [0.6667, 0.9167], momentum: 0.9, nesterov: false, weight_decay: 0.0001, decay_biases: true,
     decay_norms: true, warmup_epochs: 0, min_warmup_batches: 0, min_warmup_updates: 500,
     warmup_lr_fraction: 0.001, ema_decay: 0, ema_ramp: 0}, image_size: 1344}
  rtdetr:
    {recipe: {_target_: openwater.recipes.AdamWRecipe, epochs: 72, batch_size: 16, images_per_update: 16,
     average_loss: true, max_grad_norm: 0.1, lr: 0.0001, backbone_lr_factor: 0.1, final_lr_fraction: 1,
     weight_decay: 0.0001, warmup_epochs: 0, min_warmup_batches: 0, min_warmup_updates: 2000,
     warmup_lr_fraction: 0.001, ema_decay: 0.9999, ema_ramp: 2000}, image_size: 640}
  one_x_dense:
    {recipe: {_target_: openwater.recipes.SGDRecipe, epochs: 12, batch_size: 2, images_per_update: 16,
     average_loss: true, max_grad_norm: null, lr: 0.01, bias_lr_factor: 1, final_lr_fraction: 1,
     lr_drops: [0.6667, 0.9167], momentum: 0.9, nesterov: false, weight_decay: 0.0001, decay_biases: true,
     decay_norms: true, warmup_epochs: 0, min_warmup_batches: 0, min_warmup_updates: 500,
     warmup_lr_fraction: 0.001, ema_decay: 0, ema_ramp: 0}, image_size: 1344}
  one_x_fast_biases:
    {recipe: {_target_: openwater.recipes.SGDRecipe, epochs: 12, batch_size: 2, images_per_update: 16,
     average_loss: true, max_grad_norm: null, lr: 0.01, bias_lr_factor: 2, final_lr_fraction: 1,
     lr_drops: [0.6667, 0.9167], momentum: 0.9, nesterov: false, weight_decay: 0.0001, decay_biases: false,
     decay_norms: true, warmup_epochs: 0, min_warmup_batches: 0, min_warmup_updates: 500,
     warmup_lr_fraction: 0.001, ema_decay: 0, ema_ramp: 0}, image_size: 1344}
  yoloow:
    {recipe: {_target_: openwater.recipes.SGDRecipe, epochs: 300, batch_size: 4, images_per_update: 64,
     lr: 0.01, final_lr_fraction: 0.1, momentum: 0.937, weight_decay: 0.0005, max_grad_norm: null,
     warmup_epochs: 3, min_warmup_batches: 100, warmup_momentum: 0.8, warmup_bias_lr: 0.1, ema_decay: 0.9999,
     ema_ramp: 2000, lr_decay: cosine}, image_size: 1280}
  yolox:
    {recipe: {_target_: openwater.recipes.SGDRecipe, epochs: 300, batch_size: 8, images_per_update: 64,
     average_loss: true, max_grad_norm: null, lr: 0.01, final_lr_fraction: 0.05, lr_decay: cosine,
     smooth_decay: true, hold_epochs: 15, momentum: 0.9, weight_decay: 0.0005, warmup_epochs: 5,
     min_warmup_batches: 0, warmup_power: 2, ema_decay: 0.9998, ema_ramp: 2000}, image_size: 640}
augmentations:
  flip:
    {_target_: openwater.transforms.Augmentation, mosaic: 0.0, close_mosaic: 0, scale: 0.0, translate: 0.0,
     hsv: [0.0, 0.0, 0.0], flip: 0.5, extra: [], multiplication: null}
  none:
    {_target_: openwater.transforms.Augmentation, mosaic: 0.0, close_mosaic: 0, scale: 0.0, translate: 0.0,
     hsv: [0.0, 0.0, 0.0], flip: 0.0, extra: [], multiplication: null}
  paper:
    {_target_: openwater.transforms.Augmentation, mosaic: 1.0, close_mosaic: 10, scale: 0.5, translate: 0.1,
     hsv: [0.015, 0.7, 0.4], flip: 0.5, extra: [], multiplication: null}
  paste:
    {_target_: openwater.transforms.Augmentation, mosaic: 1.0, close_mosaic: 10, scale: 0.5, translate: 0.1,
     hsv: [0.015, 0.7, 0.4], flip: 0.5, extra: [],
     multiplication: {_target_: openwater.transforms.SmallObjectMultiplication, copies: null, blend: true}}
  som:
    {_target_: openwater.transforms.Augmentation, mosaic: 1.0, close_mosaic: 10, scale: 0.5, translate: 0.1,
     hsv: [0.015, 0.7, 0.4], flip: 0.5, extra: [],
     multiplication: {_target_: openwater.transforms.SmallObjectMultiplication, copies: {boat: 2, jetski: 7,
     life_saving_appliances: 39, buoy: 15}}}
  som_balanced:
    {_target_: openwater.transforms.Augmentation, mosaic: 1.0, close_mosaic: 10, scale: 0.5, translate: 0.1,
     hsv: [0.015, 0.7, 0.4], flip: 0.5, extra: [],
     multiplication: {_target_: openwater.transforms.SmallObjectMultiplication, copies: null}}
  weather:
    {_target_: openwater.transforms.Augmentation, mosaic: 1.0, close_mosaic: 10, scale: 0.5, translate: 0.1,
     hsv: [0.015, 0.7, 0.4], flip: 0.5, extra: [{_target_: albumentations.OneOf, p: 0.5,
     transforms: [{_target_: albumentations.RandomBrightnessContrast, brightness_limit: [0.25, 0.45],
     contrast_limit: [-0.6, -0.35]}, {_target_: albumentations.RandomRain, rain_type: drizzle,
     drop_length: 12, blur_value: 1, brightness_coefficient: 0.85}, {_target_: albumentations.Illumination,
     mode: gaussian, effect_type: brighten, intensity_range: [0.15, 0.2], sigma_range: [0.2, 0.4]},
     {_target_: albumentations.Sequential, p: 0.5, transforms: [{_target_: albumentations.RandomGamma,
     gamma_limit: [160, 260], p: 1}, {_target_: albumentations.GaussNoise, std_range: [0.01, 0.03], p: 1}]},
     {_target_: albumentations.MotionBlur, blur_limit: [3, 5], allow_shifted: false}]}], multiplication: null}
