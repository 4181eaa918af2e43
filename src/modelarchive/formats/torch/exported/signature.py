"""What each input and output of an exported graph is."""

from __future__ import annotations

from typing import NamedTuple

from modelarchive.formats.torch.exported.graphs import name_in
from modelarchive.formats.torch.exported.schema import Json, choice
from modelarchive.graph.nodes import expect

_TARGETS = ("parameter_name", "buffer_name", "tensor_constant_name", "user_input_name")


class Role(NamedTuple):
    #: torch's word for it, as "parameter" or "buffer_mutation".
    kind: str
    #: The weight that it is, or the weight or input that it is written to.
    target: str = ""
    is_persistent: bool = True


def roles(module: Json) -> tuple[list[Role], list[Role]]:
    """Those of the inputs and of the outputs, in the graph's order."""
    signature, graph = module["signature"], module["graph"]
    if "input_specs" in signature:
        inputs, outputs = signature["input_specs"], signature["output_specs"]
        return list(map(_role, inputs)), list(map(_role, outputs))
    # torch 2.1 had a table for each kind.
    known = {
        name: Role(kind, expect(target, str))
        for kind in ("parameter", "buffer")
        for name, target in signature[f"inputs_to_{kind}s"].items()
    }
    inputs = [known.get(name_in(input), Role("user_input")) for input in graph["inputs"]]
    mutated = signature["buffers_to_mutate"].values()
    outputs = [Role("buffer_mutation", expect(target, str)) for target in mutated]
    rest = Role("gradient_to_parameter" if signature.get("backward_signature") else "user_output")
    return inputs, outputs + [rest] * (len(graph["outputs"]) - len(outputs))


def _role(spec: Json) -> Role:
    kind, described = choice(spec)
    target = next((expect(described[field], str) for field in _TARGETS if field in described), "")
    kind = "user_input" if kind == "constant_input" else kind
    return Role(kind, target, kind != "tensor_constant" and described.get("persistent", True))
