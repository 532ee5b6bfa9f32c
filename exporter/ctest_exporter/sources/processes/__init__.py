"""Finds each ctest on the host and follows the processes of its tests."""
