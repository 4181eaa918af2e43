"""Turns live objects into graph nodes."""
