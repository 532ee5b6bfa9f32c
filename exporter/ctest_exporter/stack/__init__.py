"""Runs the agent with Prometheus, Alertmanager and Grafana on one host, for `stack`."""
