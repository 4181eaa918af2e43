"""`reduction` replaced the losses' `size_average` and `reduce` in torch 0.4.1."""

from modelarchive.hooks import Module, register_module_loader
from modelarchive_migrations.torch.semantics.poisson_nll import may_keep_elements


@register_module_loader("torch.nn.modules.loss._Loss", saved_with="torch<1")
def name_reduction(module: Module) -> None:
    """Say by `reduction` how the loss is reduced."""
    if not module.is_instance:
        return
    state = module.state
    if "reduction" not in state:
        reduced = "mean" if state.get("size_average", True) else "sum"
        state["reduction"] = reduced if state.get("reduce", True) else "none"
    elif state["reduction"] == "elementwise_mean" and module.class_name.startswith("torch."):
        state["reduction"] = "mean"


@register_module_loader("torch.nn.PoissonNLLLoss", saved_with="torch<1.1")
def warn_of_summing(module: Module) -> None:
    """Warn that `reduction="none"` gave the sum, through a fault in torch 1.0.0."""
    given = [module.state] if module.is_instance else [c.kwargs for c in module.constructions]
    if any(map(may_keep_elements, given)):
        module.warn(
            'In torch 1.0.0 reduction="none" gave the sum of this loss, and now it gives each '
            'element. To get the sum, set `reduction` to "sum".'
        )
