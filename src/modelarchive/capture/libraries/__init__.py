"""Decides which installed libraries travel with a model, and what of their state does."""
