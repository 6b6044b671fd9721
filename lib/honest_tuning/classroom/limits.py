"""The limits of classes, rounds and polls. docs/classroom.md states the same values."""

MAX_STUDENTS = 400
MAX_CLASSES = 200
"""A class has one join code, one teacher key and its rounds. Only its latest round is open."""
MAX_ROUNDS = 20
MAX_POLLS = 50
MAX_TRIALS_RANGE = range(1, 16)
"""The allowed values of `RoundRules.max_trials`."""
MAX_NICKNAME_LENGTH = 20
RETENTION_DAYS = 14

RATE_LIMIT_WINDOW_MINUTES = 5
MAX_FAILURES_PER_BROWSER = 10
MAX_FAILURES_PER_ADDRESS = 200
"""Much higher than the limit per browser, because a whole school may share one IP address."""
