"""What a hook is given: a call, a module or a module's text."""
