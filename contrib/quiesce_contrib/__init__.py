"""Examples and tools that are built with quiesce."""
