"""Check a data set before training on it. Prints a summary, and writes report.html and result.json.

openwater inspect data.root=my-flights
openwater inspect data.root=my-flights image_size=1280 levels=[2,3,4]
openwater inspect data=synthetic augmentation=som output=outputs/som
"""

from typing import Any


def run(settings: dict[str, Any]) -> None:
    from openwater.api.inspect import inspect

    inspect(settings)
