"""Text for terminals and files."""
