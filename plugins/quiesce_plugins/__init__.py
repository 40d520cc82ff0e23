"""The plugins that ship with quiesce, built on its public API alone."""
