"""What changed between two releases of a library, and the hooks that follow. Neither is run."""
