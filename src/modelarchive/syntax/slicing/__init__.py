"""Keeps the statements that a model needs, and leaves out the rest."""
