class Undecided(Exception):
    """A command's effect cannot be known from the files alone. The text says why."""


class LimitExceeded(Exception):
    """The tree asks for more than any real one does, so reading it stops."""
