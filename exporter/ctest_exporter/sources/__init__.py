"""All reading of the host. A source emits observations and turns its errors into health."""
