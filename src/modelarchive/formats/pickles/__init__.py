"""Plain pickles, and what NumPy, joblib, dill and others put in them."""
