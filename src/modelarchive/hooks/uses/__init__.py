"""Carries one use of a name through its hooks, whether in source or in the graph."""
