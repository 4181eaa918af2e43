"""The code that hooks write into an archive. Its text is part of released archives."""
