"""The libraries that an archive carries, beside those that are installed. Nothing is run."""
