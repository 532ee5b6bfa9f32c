class UserError(Exception):
    """A problem that the user can mend. The command line prints it as one line."""
