"""Training recipes, by the name that configs use. These names never change."""

from openwater.training.recipe import SGDRecipe

__all__ = ["SGDRecipe"]
