"""Shows what a new release of torch needs from the pack. `__main__.py` has the command."""
