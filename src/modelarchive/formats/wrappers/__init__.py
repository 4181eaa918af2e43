"""Files that hold other files: compressed, or written one after another."""
