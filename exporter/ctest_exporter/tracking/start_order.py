"""Where ctest is seen to start tests by index, a child's place hints at its test."""

from ctest_exporter.tracking.attempt import Attempt


class StartOrder:
    def __init__(self) -> None:
        self._lead = 0  # the last known test's index, less its place among ctest's children
        self._holds = False  # the one before it had the same lead
        self._unknown: list[Attempt] = []  # the children since then

    def note(self, attempt: Attempt) -> None:
        """Call in order of start, once its candidates have been looked up."""
        if attempt.candidates and len(attempt.candidates) == 1:
            lead = attempt.candidates[0].index - attempt.ordinal
            self._holds, self._lead = lead == self._lead, lead
            for between in self._unknown:
                between.expected_index = between.ordinal + lead if self._holds else None
            self._unknown.clear()
        else:
            attempt.expected_index = attempt.ordinal + self._lead if self._holds else None
            self._unknown = [*self._unknown[-64:], attempt]
