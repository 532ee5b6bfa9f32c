"""Recorded runs and known needs, in SQLite."""
