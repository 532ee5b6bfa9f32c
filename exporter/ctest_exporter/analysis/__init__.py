"""Conclusions drawn from runs: causes, flakiness and plans."""
