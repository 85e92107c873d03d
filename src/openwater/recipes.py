"""Training recipes, by the name that configs use. These names never change."""

from openwater.training.recipe import AdamWRecipe, OptimizerRecipe, SGDRecipe

__all__ = ["AdamWRecipe", "OptimizerRecipe", "SGDRecipe"]
