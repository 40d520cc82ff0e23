"""The command line, and what other packages' commands share with it."""

from quiesce_plugins.cli._apps import load_app
from quiesce_plugins.cli._keyed_rows import read_rows
from quiesce_plugins.cli._main import main
from quiesce_plugins.cli._options import JsonOption, SpaceOption, StoreOption
from quiesce_plugins.cli._run import drive

__all__ = ["JsonOption", "SpaceOption", "StoreOption", "drive", "load_app", "main", "read_rows"]
