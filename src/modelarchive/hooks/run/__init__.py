"""The state of one migration: which hooks are due, and what is installed."""
