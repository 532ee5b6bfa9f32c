"""Writes a plan as a folder for ctest, and as a summary for people."""
