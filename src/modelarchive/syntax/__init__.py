"""What can be learned of Python modules without running them."""
