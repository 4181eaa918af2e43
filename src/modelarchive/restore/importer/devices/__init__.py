"""Archived code that asks for a GPU gets the device that its model is on.

`uses` compiles the code to ask, `calls` answers, and `whereabouts` knows the device. The archived
text is never changed, nor is torch.
"""
