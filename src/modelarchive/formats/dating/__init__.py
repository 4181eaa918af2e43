"""Tells which releases wrote a file."""
