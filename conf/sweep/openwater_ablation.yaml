# The ablation behind openwater_n: single changes to YOLO11n on high-resolution crops.
# Run it with data.holdout=0.25, so that val is kept for the final figures.
title: "Choosing openwater_n"
baseline: "AdamW"
note: Each row is one change to the baseline.
rows:
  - {label: "AdamW", overrides: [recipe=highres_adamw]}
  - {label: "SGD", overrides: [recipe=highres, recipe.images_per_update=8]}
  - {label: "Tiny-object assigner", overrides: [recipe=highres_adamw, assigner=tiny]}
  - {label: "NWD loss", overrides: [recipe=highres_adamw, box_loss=nwd]}
  - {label: "Crops by size", overrides: [recipe=highres_adamw, crops.by_size=true]}
  - {label: "Pretrained MobileNetV4", overrides: [recipe=highres_adamw, backbone=timm, backbone.pretrained=true]}
