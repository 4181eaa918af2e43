"""The policy "balanced" of the linear cross-entropy gave way to "compact", which is as precise."""

from modelarchive.hooks import Expression, Module, register_module_loader


def todays_policy(policy: str) -> str:
    return "compact" if policy == "balanced" else policy


@register_module_loader(
    "torch.nn.LinearCrossEntropyOptions", saved_with="torch<2.14", harmless=True
)
def _(module: Module) -> None:
    """`acc_policy="balanced"` is now "compact"."""
    if module.is_instance:
        # Its state is the values of its slots, and no other slot takes this word.
        module.state = [todays_policy(value) for value in module.state]
    for call in module.constructions:
        if call.is_explicit and (policy := call.kwargs.get("acc_policy")) is not None:
            is_open = isinstance(policy, Expression)
            new = call.nested(todays_policy, policy) if is_open else todays_policy(policy)
            call.kwargs["acc_policy"] = new
