"""What torch's own objects, and the text of its classes, show of the release that saved them."""

from __future__ import annotations

import functools
import hashlib
import re
from importlib import resources

from modelarchive.formats.evidence import Evidence
from modelarchive.formats.reading import Reading
from modelarchive.graph.nodes import Graph, Name, Node, Object, attributes_of, mapping_of
from modelarchive.graph.walk import walk

#: The first release that gave every module each attribute.
_EVERY_MODULE = {
    "_forward_pre_hooks": "0.2",
    "_state_dict_hooks": "1.0",
    "_non_persistent_buffers_set": "1.6",
    "_is_full_backward_hook": "1.8",
    "_load_state_dict_post_hooks": "1.12",
    "_backward_pre_hooks": "2.0",
    "_forward_hooks_always_called": "2.1",
}
#: The same for single layers, by the names of their classes in `torch.nn`.
_LAYERS = {
    r"Conv(Transpose)?\dd": {
        "padding_mode": "1.1",
        "_padding_repeated_twice": "1.5",
        "_reversed_padding_repeated_twice": "1.5.1",
    },
    r"BatchNorm\dd": {"track_running_stats": "0.4"},
    r"RNN|LSTM|GRU": {"_flat_weights_names": "1.4", "proj_size": "1.8"},
    r"AvgPool[23]d": {"divisor_override": "1.2"},
    r"(Log)?Softmax": {"dim": "0.3"},
    r"Upsample": {"align_corners": "0.4", "recompute_scale_factor": "1.11"},
    r"GELU": {"approximate": "1.12"},
    r"MultiheadAttention": {"kdim": "1.2", "batch_first": "1.9"},
    r"Transformer(En|De)coderLayer": {"norm_first": "1.10"},
    r"TransformerEncoder": {"mask_check": "1.13"},
    r"CrossEntropyLoss": {"label_smoothing": "1.10"},
}
#: The release that dropped an attribute again. A layer without it may be older or newer.
_DROPPED = {"_padding_repeated_twice": "1.5.1"}
_SHARED_OPTIONS = {"maximize": "1.11", "foreach": "1.12", "differentiable": "1.13"}
#: The first release with each option of Adam and SGD, under the options that identify them.
_OPTIMIZERS = {
    frozenset({"betas", "eps", "amsgrad"}): _SHARED_OPTIONS,
    frozenset({"momentum", "dampening", "nesterov"}): _SHARED_OPTIONS | {"fused": "2.3"},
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


def _weigh(evidence: Evidence, what: str, state: dict[Node, Node], traits: dict[str, str]) -> None:
    for attribute, since in traits.items():
        if attribute not in _DROPPED:
            evidence.add_trait(what, attribute, attribute in state, since)
        elif attribute in state:
            evidence.add("torch", f"{what} has {attribute}", since, _DROPPED[attribute])


def _has_lost_backend(state: dict[Node, Node]) -> bool:
    """A later release loads an old module's backend as None, and saves it again so."""
    return state.get("_backend") is None


def _weigh_module(evidence: Evidence, cls: Name | None, state: dict[Node, Node]) -> None:
    _weigh(evidence, "a module", state, _EVERY_MODULE)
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
                _weigh(evidence, cls.qualname, state, traits)


def _weigh_optimizer(evidence: Evidence, group: dict[Node, Node]) -> None:
    match group["params"]:
        case [int() as first, *_] if first >= _LEAST_ADDRESS:
            evidence.add("torch", "an optimizer names parameters by address", before="1.6")
        case [0, *_]:
            evidence.add("torch", "an optimizer numbers its parameters", "1.6")
    # Other people's optimizers copy these options, so they prove nothing.
    for signature, traits in _OPTIMIZERS.items():
        for option, since in traits.items() if signature <= group.keys() else ():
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
