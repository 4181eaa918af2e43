"""The source of live modules, matched to what they have become in this process."""
