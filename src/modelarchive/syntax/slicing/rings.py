"""How near to a model's outputs a piece of code is."""

from __future__ import annotations

import enum


class Ring(enum.IntEnum):
    """Code is in the highest ring that reaches it."""

    #: Nothing is known to run it. It is kept because its class or its module is.
    NONE = 0
    #: Only constructors run it. A doubt about it is a note.
    CONSTRUCTOR = 1
    #: A public method of a class that the object holds runs it. A doubt about it is a warning.
    PUBLIC = 2
    #: Loading, `forward` or an example runs it. Only here is a library required.
    FORWARD = 3
