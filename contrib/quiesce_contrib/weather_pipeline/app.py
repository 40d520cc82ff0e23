"""The pipeline on the configured store, as an APP for `quiesce spans`."""

from pathlib import Path

import quiesce
from quiesce_contrib.weather_pipeline.steps import Weather

rt = quiesce.open()
weather = Weather(rt, Path("weather"))
