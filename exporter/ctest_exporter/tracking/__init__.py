"""Which test, what it used and how it ended: a function of observations and a clock."""
