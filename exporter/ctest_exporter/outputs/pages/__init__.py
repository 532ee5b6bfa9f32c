"""Pages for people: the agent's own, and the same as one file for `profile`."""
