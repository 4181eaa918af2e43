"""What the old interpreter runs. That may be Python 2.7 with torch 1.0, and has no modelarchive.

So these files import only torch and each other, and give their types in comments.
"""
