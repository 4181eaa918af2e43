"""Registration of what takes the place of a member of `pkg_resources`."""

import importlib.util
from collections.abc import Callable
from typing import Any, TypeVar

from modelarchive.hooks import Call, register_functional_loader

Member = TypeVar("Member", bound=Callable[..., Any])


def stand_in(member: Member) -> Member:
    """Use a function or class for its namesake, where there is no `pkg_resources`."""

    def hook(call: Call) -> None:
        # An archive may hold it, and some systems install it apart from setuptools.
        if "pkg_resources" not in call.trees and not importlib.util.find_spec("pkg_resources"):
            call.target = member

    # Reports and listings describe a hook by its docstring.
    hook.__doc__ = member.__doc__
    target = f"pkg_resources.{member.__name__}"
    register_functional_loader(target, saved_with="setuptools<82", harmless=True)(hook)
    return member
