"""`pkg_resources`, which setuptools 82 dropped, on `packaging` and `importlib`."""
