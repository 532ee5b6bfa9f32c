"""Which files and ports each test uses, so that collisions between tests can be named."""
