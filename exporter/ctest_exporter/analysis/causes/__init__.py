"""Why a run failed. Each module holds the rules for blaming one kind of contention."""
