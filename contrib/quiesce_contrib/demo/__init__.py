"""`quiesce demo`: weather statistics that stay current. Start reading at `_weather.py`."""
