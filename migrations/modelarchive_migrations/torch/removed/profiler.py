"""The profilers' `use_cuda` is gone. It chose what was timed, which no output depends on."""

from modelarchive import register_functional_loader
from modelarchive.hooks import Call


@register_functional_loader(
    "torch.profiler.profile",
    "torch.autograd.profiler.profile",
    saved_with="torch<2.14",
    harmless=True,
)
def _(call: Call) -> None:
    """Drops `use_cuda`."""
    if call.is_explicit:
        call.kwargs.pop("use_cuda", None)
