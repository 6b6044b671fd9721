"""Classroom rounds with a hidden test set, polls and homework: the rules and the storage."""
