"""Turns what tests are known to need into claims on ctest's resources, and predicts the run."""
