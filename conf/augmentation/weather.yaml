# The papers' augmentation, then fog, rain, glare, low light or blur in half of the images.
# Each is mild enough to leave a swimmer of a few pixels visible.
defaults: [paper, _self_]

extra:
  - _target_: albumentations.OneOf
    p: 0.5
    transforms:
      # Fog. RandomFog draws discs and blurs, but haze over water is even.
      - _target_: albumentations.RandomBrightnessContrast
        brightness_limit: [0.25, 0.45]
        contrast_limit: [-0.6, -0.35]
      - _target_: albumentations.RandomRain
        rain_type: drizzle
        drop_length: 12
        blur_value: 1
        brightness_coefficient: 0.85
      # Glare.
      - _target_: albumentations.Illumination
        mode: gaussian
        effect_type: brighten
        intensity_range: [0.15, 0.2]
        sigma_range: [0.2, 0.4]
      # Low light.
      - _target_: albumentations.Sequential
        p: 0.5
        transforms:
          - {_target_: albumentations.RandomGamma, gamma_limit: [160, 260], p: 1}
          - {_target_: albumentations.GaussNoise, std_range: [0.01, 0.03], p: 1}
      - _target_: albumentations.MotionBlur
        blur_limit: [3, 5]
        allow_shifted: false # a shifted kernel would move objects off their boxes
