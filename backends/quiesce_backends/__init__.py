"""The stores that ship with quiesce. Each is chosen by its URL scheme, through an entry point."""
