"""Applies hooks to the object graph."""
