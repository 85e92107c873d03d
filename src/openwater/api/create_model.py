"""An untrained model, for the caller's own code."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from openwater.api.hosting import invoked
from openwater.config.commands import ModelSettings, read_model_settings
from openwater.config.composing import quoted
from openwater.config.invocation import ConfigDirs
from openwater.errors import OpenwaterError, suggest

if TYPE_CHECKING:
    from openwater.models.detector import Detector


def create_model(name: str, *overrides: str, config_dir: ConfigDirs = (), **keys: Any) -> "Detector":
    """The plain `nn.Module` that `train` would start from, for an experiment or a model of this name.

    It takes `num_classes` (5 unless given) and the keys that choose and change parts.

        openwater.create_model("mfef_full", "model.width=0.5", neck="csfcn", num_classes=3)
    """
    with invoked("profile", overrides, config_dir, keys) as invocation:
        experiments, models = (invocation.configs.options(group) for group in ("experiment", "model"))
        if name not in experiments and name not in models:
            choices = suggest(str(name), [*experiments, *models])
            raise OpenwaterError(f"There is no experiment or model called {name}. {choices}")
        choice = f"{'experiment' if name in experiments else 'model'}={quoted(name)}"
        chosen = replace(invocation, overrides=[choice, *invocation.overrides])
        settings = read_model_settings(ModelSettings, chosen)

        from openwater.models.build import build_detector

        detector = build_detector(settings.architecture, settings.num_classes)
        detector.head.check_losses()
        return detector
