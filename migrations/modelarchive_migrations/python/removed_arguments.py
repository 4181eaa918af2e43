"""Arguments that had no effect, and that later releases of Python 3 refuse."""

from typing import Any

from modelarchive.hooks import Call, register_functional_loader


@register_functional_loader("json.loads", saved_with="python<3.9", harmless=True)
def drop_encoding(call: Call) -> None:
    """Drops `encoding=`."""
    if call.is_explicit:
        call.kwargs.pop("encoding", None)


@register_functional_loader(
    "builtins.open", "io.open", "codecs.open", saved_with="python<3.11", harmless=True
)
def drop_universal_mode(call: Call) -> None:
    """Drops the `U` from a mode."""
    if not call.is_explicit:
        return
    if len(call.args) > 1:
        call.args[1] = _without_u(call.args[1])
    elif "mode" in call.kwargs:
        call.kwargs["mode"] = _without_u(call.kwargs["mode"])


def _without_u(mode: Any) -> Any:
    if not isinstance(mode, str) or "U" not in mode:
        return mode
    return "r" + mode.replace("U", "").replace("r", "")
