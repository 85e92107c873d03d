"""The `sightings` command."""

from typing import Any

from openwater.api.hosting import invoked, restoring_environment
from openwater.api.results import Sightings
from openwater.config.commands import SightingsSettings, read_settings
from openwater.config.invocation import ConfigDirs


def sightings(*overrides: str, config_dir: ConfigDirs = (), **keys: Any) -> Sightings:
    """Groups the detections in `predictions`, a folder that `predict` wrote, into ranked sightings.

    Each has a close-up and, where the telemetry allows, a position. `SightingsSettings` has every key.

        for sighting in openwater.sightings(predictions="flight").flight.sightings:
            print(sighting.category_name, sighting.position)
    """
    with invoked("sightings", overrides, config_dir, keys) as invocation, restoring_environment():
        settings = read_settings(SightingsSettings, invocation)
        from openwater.sightings.assembly import write_sightings
        from openwater.sightings.review_page import PAGE
        from openwater.sightings.telemetry.lookup import TelemetryOptions

        folder = settings.output or settings.predictions_folder
        flight = write_sightings(
            settings.predictions_folder,
            folder,
            source=settings.source,
            people=[settings.people] if isinstance(settings.people, str) else settings.people,
            max_gap=settings.max_gap,
            telemetry_options=TelemetryOptions(
                settings.telemetry, settings.takeoff_height, settings.field_of_view, settings.coordinate_order
            ),
        )
    return Sightings(folder, folder / PAGE, flight)
