"""Downloads the releases of libraries that fit a file. Nothing in them is run."""
