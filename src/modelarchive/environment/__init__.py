"""What is installed and imported in this process, found without importing anything."""
