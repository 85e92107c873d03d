"""Small-object detection in drone imagery over open water."""

import os

# Neither library may call home.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
