"""`python -m quiesce_plugins.cli` is `quiesce`."""

from quiesce_plugins.cli import main

raise SystemExit(main())
