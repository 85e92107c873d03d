"""The `report` command."""

from typing import Any

from openwater.api.hosting import invoked, restoring_libraries
from openwater.api.results import Report
from openwater.config.commands import ReportSettings, read_settings
from openwater.config.invocation import ConfigDirs


def report(*overrides: str, config_dir: ConfigDirs = (), **keys: Any) -> Report:
    """Turns the folder `runs` into one HTML page, with tables and figures. `ReportSettings` has every key.

    openwater.report(runs="runs", metric="mAP50").page
    """
    with invoked("report", overrides, config_dir, keys) as invocation:
        settings = read_settings(ReportSettings, invocation)
        with restoring_libraries():
            from openwater.experiments.report.assembly import write_report

            page = write_report(settings)
    return Report(page.parent, page)
