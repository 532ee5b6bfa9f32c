"""Follows the log that a ctest holds open."""
