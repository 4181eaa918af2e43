"""Whether some code is what a file was written with, and the search for the code that is."""
