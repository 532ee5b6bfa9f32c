"""The plain data that passes between the stages. Nothing here does I/O."""
