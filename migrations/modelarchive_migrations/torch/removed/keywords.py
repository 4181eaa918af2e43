"""Keywords that were renamed."""

from modelarchive import rename

for name, keywords in {
    "index_add": {"tensor": "source"},
    "index_copy": {"tensor": "source"},
    "masked_scatter": {"tensor": "source"},
    "scatter": {"source": "src"},
    "scatter_add": {"source": "src"},
}.items():
    method = f"torch.Tensor.{name}"
    rename(method, method, keywords=keywords, saved_with="torch<1.1")

rename(
    "torch.nn.ParameterList",
    "torch.nn.ParameterList",
    keywords={"parameters": "values"},
    saved_with="torch<1.12",
)

rename(
    "torch.compile",
    "torch.compile",
    keywords={"shapes_spec": "dynamic_shapes"},
    saved_with="torch<2.14",
)
