"""The files that torch writes."""
