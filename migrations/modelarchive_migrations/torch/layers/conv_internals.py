"""Private parts of the convolutions, which subclasses commonly call or override."""

import ast
from typing import Any

import torch

from modelarchive.hooks import (
    Call,
    Meta,
    Module,
    adapter,
    import_hook,
    register_functional_loader,
    register_module_loader,
)
from modelarchive_migrations.torch.layers.conv_padding import pad_and_convolve


@register_module_loader("torch.nn.modules.conv._ConvNd", saved_with="torch<1.2")
def pass_padding_mode(module: Module) -> None:
    """Pass the `padding_mode` that the base class of the convolutions now requires."""
    for call in module.constructions:
        if call.is_explicit and len(call.args) + len(call.kwargs) == 10:
            call.kwargs.setdefault("padding_mode", "zeros")


@adapter("torch.nn.Conv2d.conv2d_forward", saved_with="torch<1.5")
def conv2d_forward(self: Any, input: Any, weight: Any) -> Any:
    """`Conv2d.conv2d_forward`, which became `_conv_forward`."""
    return pad_and_convolve(self, input, weight, self.bias)


@adapter("torch.nn.Conv2d._conv_forward", saved_with="torch<1.8")
def conv_forward(self: Any, input: Any, weight: Any) -> Any:
    """`Conv2d._conv_forward` from before it took the bias."""
    return torch.nn.Conv2d._conv_forward(self, input, weight, self.bias)


@register_functional_loader(
    "torch.nn.modules.conv._ConvTransposeNd._output_padding", saved_with="torch<1.12"
)
def _(call: Call) -> None:
    """Give `_output_padding` the number of spatial dimensions."""
    call.target = output_padding


def output_padding(
    self: Any,
    input: Any,
    output_size: Any,
    stride: Any = None,
    padding: Any = None,
    kernel_size: Any = None,
    dilation: Any = None,
) -> Any:
    """`_output_padding` of a transposed convolution, in any of its forms until torch 1.12."""
    geometry = (stride or self.stride, padding or self.padding, kernel_size or self.kernel_size)
    return torch.nn.modules.conv._ConvTransposeNd._output_padding(
        self, input, output_size, *geometry, len(self.kernel_size), dilation
    )


@import_hook(saved_with="torch<1.8", per="module")
def overridden_convolution(meta: Meta) -> None:
    """Keep calling a subclass's `conv2d_forward` or `_conv_forward`, as `Conv2d.forward` did."""
    text = meta.module_src
    if "def conv2d_forward" not in text and "def _conv_forward" not in text:
        return
    if meta.predates("torch<1.2") or not (source := meta.parse()):
        return
    name = "conv2d_forward" if meta.predates("torch<1.5") else "_conv_forward"
    for cls in source.nodes(ast.ClassDef):
        methods = {node.name: node for node in cls.body if isinstance(node, ast.FunctionDef)}
        is_conv = any(ast.unparse(base).split(".")[-1] == "Conv2d" for base in cls.bases)
        if is_conv and name in methods and "forward" not in methods:
            source.add_after(
                methods[name], f"def forward(self, input): return self.{name}(input, self.weight)"
            )
    source.commit()
