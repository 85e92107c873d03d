"""Augmentations, by the name that configs use. These names never change."""

from openwater.data.augment.crops import Crops
from openwater.data.augment.multiplication import SmallObjectMultiplication
from openwater.data.augment.pipeline import Augmentation

__all__ = ["Augmentation", "Crops", "SmallObjectMultiplication"]
