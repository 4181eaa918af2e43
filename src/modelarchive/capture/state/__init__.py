"""What this process has changed since it imported the model's code."""
