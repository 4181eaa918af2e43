"""What torch's own objects, and the text of its classes, show of the release that saved them."""

from __future__ import annotations

import functools
import hashlib
import re
from importlib import resources
from typing import NamedTuple

from modelarchive.formats.evidence import Evidence
from modelarchive.formats.reading import Reading
from modelarchive.graph.nodes import Graph, Name, Node, Object, attributes_of, mapping_of
from modelarchive.graph.walk import walk


class _Trait(NamedTuple):
    attribute: str
    #: The releases from `since` and short of `until` gave every such object the attribute.
    since: str | None
    until: str | None = None


_EVERY_MODULE = (
    _Trait("_forward_pre_hooks", "0.2"),
    _Trait("_state_dict_hooks", "1.0"),
    _Trait("_non_persistent_buffers_set", "1.6"),
    _Trait("_is_full_backward_hook", "1.8"),
    _Trait("_load_state_dict_post_hooks", "1.12"),
    _Trait("_backward_pre_hooks", "2.0"),
    _Trait("_forward_hooks_always_called", "2.1"),
)
#: By the names of the classes in `torch.nn` that have them.
_LAYERS = {
    r"Conv(Transpose)?\dd": (
        _Trait("padding_mode", "1.1"),
        _Trait("_padding_repeated_twice", "1.5", "1.5.1"),
        _Trait("_reversed_padding_repeated_twice", "1.5.1"),
    ),
    r"BatchNorm\dd": (_Trait("track_running_stats", "0.4"),),
    r"RNN|LSTM|GRU": (
        _Trait("_flat_weights_names", "1.4"),
        _Trait("proj_size", "1.8"),
    ),
    r"AvgPool[23]d": (_Trait("divisor_override", "1.2"),),
    r"(Log)?Softmax": (_Trait("dim", "0.3"),),
    r"Upsample": (_Trait("align_corners", "0.4"), _Trait("recompute_scale_factor", "1.11")),
    r"GELU": (_Trait("approximate", "1.12"),),
    r"MultiheadAttention": (_Trait("kdim", "1.2"), _Trait("batch_first", "1.9")),
    r"Transformer(En|De)coderLayer": (_Trait("norm_first", "1.10"),),
    r"TransformerEncoder": (_Trait("mask_check", "1.13"),),
    r"CrossEntropyLoss": (_Trait("label_smoothing", "1.10"),),
}
#: The options of torch's optimizers, by the options that tell which one it is.
_OPTIMIZERS = {
    frozenset({"betas", "eps", "amsgrad"}): (
        _Trait("maximize", "1.11"),
        _Trait("foreach", "1.12"),
        _Trait("differentiable", "1.13"),
    ),
    frozenset({"momentum", "dampening", "nesterov"}): (
        _Trait("maximize", "1.11"),
        _Trait("foreach", "1.12"),
        _Trait("differentiable", "1.13"),
        _Trait("fused", "2.3"),
    ),
}
#: Other frameworks' modules have some of these attributes, but not all.
_MODULE_TABLES = {"_parameters", "_buffers", "_backward_hooks"}
#: No model has so many parameters, so a larger number is an address.
_LEAST_ADDRESS = 1 << 24


def fingerprint(class_text: str) -> str:
    """A digest of a class statement that spacing, comments and decorators do not change."""
    start = re.search(r"^\s*class\b", class_text, re.MULTILINE)
    code = re.sub(r"#.*|\s+", "", class_text[start.start() if start else 0 :])
    return hashlib.sha256(code.encode("utf-8", "replace")).hexdigest()[:10]


@functools.cache
def _fingerprints() -> dict[str, tuple[str | None, str | None]]:
    """The range of releases in which torch had each class text."""
    table = resources.files(__package__).joinpath("torch_fingerprints.txt").read_text()
    rows = [line.split() for line in table.splitlines() if not line.startswith("#")]
    return {
        digest: (earliest.strip("-") or None, before.strip("-") or None)
        for earliest, before, *digests in rows
        for digest in digests
    }


def _weigh(
    evidence: Evidence, what: str, names: frozenset[Node], traits: tuple[_Trait, ...]
) -> None:
    for attribute, since, until in traits:
        if attribute in names:
            evidence.add("torch", f"{what} has {attribute}", since, until)
        elif until is None:
            evidence.add("torch", f"{what} has no {attribute}", before=since)


def _has_lost_backend(state: dict[Node, Node]) -> bool:
    """A later release loads an old module's backend as None, and saves it again so."""
    return state.get("_backend") is None


def _weigh_module(evidence: Evidence, cls: Name | None, state: dict[Node, Node]) -> None:
    names = frozenset(state)
    _weigh(evidence, "a module", names, _EVERY_MODULE)
    if _has_lost_backend(state):
        evidence.add("torch", "a module has no _backend", "1.3")
    else:
        evidence.add("torch", "a module has _backend", before="1.3")
    if type(state["_parameters"]) is dict:
        evidence.add("torch", "a module keeps its parameters in a plain dict", "2.5")
    else:
        evidence.add("torch", "a module keeps its parameters in an OrderedDict", before="2.5")
    if cls is not None and cls.module.startswith("torch.nn."):
        for pattern, traits in _LAYERS.items():
            if re.fullmatch(pattern, cls.qualname):
                _weigh(evidence, cls.qualname, names, traits)


def _weigh_optimizer(evidence: Evidence, group: dict[Node, Node]) -> None:
    match group["params"]:
        case [int() as first, *_] if first >= _LEAST_ADDRESS:
            evidence.add("torch", "an optimizer names parameters by address", before="1.6")
        case [0, *_]:
            evidence.add("torch", "an optimizer numbers its parameters", "1.6")
    # Other people's optimizers copy these options, so they prove nothing.
    for signature, traits in _OPTIMIZERS.items():
        for option, since, _ in traits if signature <= group.keys() else ():
            if option in group:
                evidence.suggest("torch", f"an optimizer has {option}", since)
            else:
                evidence.suggest("torch", f"an optimizer has no {option}", before=since)


def _weigh_state_dict(evidence: Evidence, node: Node, names: list[Node]) -> None:
    if "_metadata" in attributes_of(node):
        evidence.add("torch", "a state dict has _metadata", "0.4")
    leaves = {name.rpartition(".")[2] for name in names if isinstance(name, str)}
    if "num_batches_tracked" in leaves:
        evidence.add("torch", "a state dict has num_batches_tracked", "0.4.1")


def normalise(graph: Graph, reading: Reading) -> None:
    evidence = reading.evidence
    weighed = set()
    for node in walk(graph):
        if type(node) is Object and (state := attributes_of(node)).keys() >= _MODULE_TABLES:
            if (kind := (node.maker_name, frozenset(state))) not in weighed:
                weighed.add(kind)
                _weigh_module(evidence, node.maker_name, state)
                if reading.class_texts and _has_lost_backend(state):
                    evidence.add("torch", "it quotes classes, which 1.3 failed to do", "1.4")
        elif entries := mapping_of(node):
            if "params" in entries and "lr" in entries:
                _weigh_optimizer(evidence, entries)
            _weigh_state_dict(evidence, node, list(entries))
    for name, (file, text) in reading.class_texts.items():
        if name.module.startswith("torch."):
            if known := _fingerprints().get(fingerprint(text)):
                evidence.add("torch", f"it quotes the source of {name.qualname}", *known)
            if python := re.search(r"[/\\]python([23])\.?(\d+)[/\\]", file, re.IGNORECASE):
                major, minor = python[1], int(python[2])
                reason = f"torch was installed under {python[0][1:-1]}"
                evidence.add("python", reason, f"{major}.{minor}", f"{major}.{minor + 1}")
