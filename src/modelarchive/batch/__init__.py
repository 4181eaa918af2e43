"""Migrating or verifying a whole folder, in which one bad file never stops the rest."""
