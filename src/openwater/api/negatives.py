"""The `negatives` command."""

from typing import Any

from openwater.api.hosting import invoked, restoring_environment
from openwater.api.results import Negatives
from openwater.config.commands import NegativesSettings, read_settings
from openwater.config.invocation import ConfigDirs
from openwater.outputs import OUTPUTS, output_folder, read_result


def negatives(*overrides: str, config_dir: ConfigDirs = (), **keys: Any) -> Negatives:
    """Writes a review's rejected close-ups for `data.background`. `NegativesSettings` has every key.

    made = openwater.negatives(sightings="flight", decisions="flight-decisions.json")
    openwater.train(data={"root": "flights", "background": {"train": made.path}})
    """
    with invoked("negatives", overrides, config_dir, keys) as invocation, restoring_environment():
        settings = read_settings(NegativesSettings, invocation)
        from openwater.sightings.decisions import grouping_id, read_decisions
        from openwater.sightings.flight import read_flight
        from openwater.sightings.negatives import write_negatives

        folder = settings.sightings.parent if settings.sightings.is_file() else settings.sightings
        flight = read_flight(folder)
        grouping = grouping_id(flight, folder)
        decisions = read_decisions(settings.decisions, grouping)
        output = output_folder(settings.output, OUTPUTS / "negatives", flight.name, grouping[:8])
        write_negatives(flight, folder, decisions, output, f"negatives {grouping}")
    return Negatives(output, read_result(output))
