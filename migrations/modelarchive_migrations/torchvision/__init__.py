"""torchvision, both as it is installed and as an archive carries it.

Hooks bring old files to the installed classes, and `claims` says which of them that is proved on.
`extension` gives a carried copy its compiled operators in plain torch. Those adapters take the
arguments of the operators, and not those of the functions in `torchvision.ops`. A release in a name
is the last one that behaved so.

Each release is built for one torch, but old ones ran on later ones too. So where the saved state
shows which side of a change it is on, a hook goes by that, and is `harmless`.
"""
