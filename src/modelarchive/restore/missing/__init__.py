"""`missing="keep"`: inert objects in place of those whose classes cannot be found."""
