"""Dashboards and alert rules for the agent's metrics, as Python."""
