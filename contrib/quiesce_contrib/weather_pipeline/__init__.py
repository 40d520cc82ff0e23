"""An example of spans: hourly weather becomes daily and seven-day files.

Run it with `python -m quiesce_contrib.weather_pipeline`. The pipeline itself is in `steps.py`.
"""
