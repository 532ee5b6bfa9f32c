"""Names a running process from the tests that its build tree declares."""
