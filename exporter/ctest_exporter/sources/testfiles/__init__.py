"""Reads ctest's test files without running anything. `loader.load_tree` is the way in."""
