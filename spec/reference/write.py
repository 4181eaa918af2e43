"""Writes each reference archive that is missing, and its twin. One that exists is never changed."""

from __future__ import annotations

import hashlib
import importlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

import modelarchive

HERE = Path(__file__).parent
DTYPES = """bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64
complex32 complex64 complex128 float8_e4m3fn float8_e5m2""".split()  # noqa: SIM905
SOURCES = {
    "tiny": "",
    "tiny.blocks": "def gate(x):\n    return x * x.sigmoid()\n",
    "tiny.net": """from torch import nn

from .blocks import gate


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(5, 4)
        self.head = nn.Linear(4, 5)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        return self.head(gate(self.embed(tokens)))
""",
}
GAIN = """import torch

OFFSET = 0.0


class Gain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor([2.0, 0.5]))

    def forward(self, x):
        return x * self.weight + OFFSET
"""
#: A library as pip would install it. The model needs all of it but `unused`.
LIBRARY = {
    "gainlib/__init__.py": GAIN + "\n\ndef unused():\n    return 0\n",
    "gainlib-2.1.dist-info/METADATA": "Name: gainlib\nVersion: 2.1\nLicense-Expression: MIT\n",
    "gainlib-2.1.dist-info/RECORD": "gainlib/__init__.py,,\n",
    "gainlib-2.1.dist-info/LICENSE": "gainlib is a part of modelarchive, under its licence.\n",
}


def dtypes() -> dict[str, Any]:
    values = torch.tensor([[0.0, 1.0, 2.5], [3.0, 14.0, 96.0]])
    return {name: values.to(getattr(torch, name)) for name in DTYPES}


def layouts() -> dict[str, Any]:
    base = torch.arange(12.0).reshape(3, 4)
    return {
        "base": base,
        "tied": base,
        "equal": base.clone(),
        "transposed": base.t(),
        "column": base[1:, 2],
        "expanded": torch.tensor([7, 8]).expand(3, 2),
        "scalar": torch.tensor(-0.5),
        "empty": torch.zeros(0, 3),
        "conjugate": torch.tensor([1 + 2j]).conj(),
        "array": np.asfortranarray(np.arange(6, dtype=np.int16).reshape(2, 3)),
        "meta": torch.empty(2, 2, device="meta"),
        "coo": base.triu(2).to_sparse(),
        "csr": base.triu(2).to_sparse_csr(),
        "quantized": torch.quantize_per_tensor(base, 0.5, -3, torch.qint8),
    }


def chunks() -> dict[str, Any]:
    """Every width of plane, stored and coded, with either flag, and a blob of three pieces."""
    noise = torch.randn(2048)
    return {
        **{name: noise.to(getattr(torch, name)) for name in ("float16", "bfloat16", "float64")},
        "float32": noise,
        "int8": (noise * 4).to(torch.int8),
        "long": torch.arange(600_000, dtype=torch.int32) // 1000,
    }


def checkpoints() -> list[dict[str, Any]]:
    """Three steps of a run, with each width of distance, and weights that stay or are renamed."""
    noise, drift, frozen = torch.randn(3, 1024, generator=torch.Generator().manual_seed(0))
    return [
        {
            **{n: (noise + step * drift / 999).to(getattr(torch, n)) for n in DTYPES[9:13]},
            "int8": (noise * 40 + step * drift / 9).to(torch.int8),
            "frozen": frozen,
            f"renamed.{step}": -frozen,
            "step": torch.tensor(step),
        }
        for step in range(3)
    ]


def model() -> Any:
    return importlib.import_module("tiny.net").Net().eval()


def carrying() -> Any:
    library: Any = importlib.import_module("gainlib")
    library.OFFSET = 1.0
    return library.Gain()


def expected(value: Any) -> dict[str, Any]:
    tensor = torch.from_numpy(value) if isinstance(value, np.ndarray) else value.detach()
    entry = {"dtype": str(tensor.dtype).removeprefix("torch."), "shape": list(tensor.shape)}
    if tensor.is_meta:
        return entry
    if tensor.layout != torch.strided:
        names = ["indices"] if tensor.is_sparse else ["crow_indices", "col_indices"]
        return entry | {"parts": {n: expected(getattr(tensor, n)()) for n in [*names, "values"]}}
    stored = tensor.int_repr() if tensor.is_quantized else tensor
    stored = (stored.conj() if stored.is_conj() else stored).reshape(-1).contiguous()
    entry["sha256"] = hashlib.sha256(stored.view(torch.uint8).numpy().tobytes()).hexdigest()
    if stored.numel() <= 20 and not stored.is_complex():
        entry["values"] = stored.tolist()
    return entry


def write(name: str, obj: Any, texts: dict[str, str] | None = None, **options: Any) -> None:
    path = HERE / f"{name}.marz"
    if path.exists():
        return
    is_model = isinstance(obj, torch.nn.Module)
    tensors = obj.state_dict() if is_model else obj
    rows = [f'  "{key}": {json.dumps(expected(value))}' for key, value in tensors.items()]
    sources = json.dumps(texts or {})
    twin = '{"tensors": {\n' + ",\n".join(rows) + '},\n "sources": ' + sources + "}\n"
    modelarchive.save(obj, path, **options)
    path.with_suffix(".json").write_text(twin)


def main() -> None:
    torch.manual_seed(0)
    for make in (dtypes, layouts):
        write(f"{make.__name__}-zstd", make())
        write(f"{make.__name__}-npy", make(), compression=None)
    write("chunks-zstd", chunks())
    for step, checkpoint in enumerate(checkpoints()):
        write(f"step-{step}", checkpoint, base=HERE / f"step-{step - 1}.marz" if step else None)
    with tempfile.TemporaryDirectory() as repo:
        Path(repo, "tiny").mkdir()
        for module, text in SOURCES.items():
            Path(repo, "tiny", (module.partition(".")[2] or "__init__") + ".py").write_text(text)
        sys.path.insert(0, repo)
        write(
            "model-zstd",
            model(),
            SOURCES,
            examples=[torch.tensor([0, 3, 4])],
            metadata={"epoch": 1},
        )
    with tempfile.TemporaryDirectory() as site:
        for path, text in LIBRARY.items():
            Path(site, path).parent.mkdir(exist_ok=True)
            Path(site, path).write_text(text)
        sys.path.insert(0, site)
        examples, texts = [torch.tensor([1.0, -2.0])], {"gainlib": GAIN}
        write("library-zstd", carrying(), texts, examples=examples)
        modelarchive.register_reducer("gainlib.Gain")(lambda gain: (type(gain), (), vars(gain)))
        write("reduction-zstd", carrying(), texts, examples=examples, carry=["gainlib"])


if __name__ == "__main__":
    main()
