"""torchvision's compiled operators in plain torch, for its source in an archive.

They take the arguments of the operators, and not those of the functions in `torchvision.ops`.
A release in a name is the last one that behaved so.
"""
