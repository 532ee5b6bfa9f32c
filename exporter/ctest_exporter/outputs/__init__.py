"""What people and Prometheus read: metrics, pages and reports."""
