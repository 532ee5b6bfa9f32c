"""Reads the files that `import` takes."""
