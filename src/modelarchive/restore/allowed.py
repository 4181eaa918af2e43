"""The exact names that a graph may use without trust, and how it may use each."""

from __future__ import annotations

from modelarchive.graph.nodes import FORMAT_MODULE, Name
from modelarchive.tensors.dtypes import DTYPES


def _names(by_module: dict[str, str], prefix: str = "") -> frozenset[Name]:
    return frozenset(
        Name(prefix + module, name) for module, text in by_module.items() for name in text.split()
    )


def _each_dimension(*stems: str) -> str:
    return " ".join(f"{stem}{n}d" for stem in stems for n in (1, 2, 3))


LAYERS = _names(
    {
        "activation": "CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU "
        "LogSigmoid LogSoftmax Mish MultiheadAttention PReLU RReLU ReLU ReLU6 SELU SiLU Sigmoid "
        "Softmax Softmax2d Softmin Softplus Softshrink Softsign Tanh Tanhshrink Threshold",
        "adaptive": "AdaptiveLogSoftmaxWithLoss",
        "batchnorm": "SyncBatchNorm _BatchNorm " + _each_dimension("BatchNorm", "LazyBatchNorm"),
        "channelshuffle": "ChannelShuffle",
        "container": "Container ModuleDict ModuleList ParameterDict ParameterList Sequential",
        "conv": _each_dimension("Conv", "ConvTranspose", "LazyConv", "LazyConvTranspose"),
        "distance": "CosineSimilarity PairwiseDistance",
        "dropout": "AlphaDropout Dropout FeatureAlphaDropout " + _each_dimension("Dropout"),
        "flatten": "Flatten Unflatten",
        "fold": "Fold Unfold",
        "instancenorm": _each_dimension("InstanceNorm", "LazyInstanceNorm"),
        "linear": "Bilinear Identity LazyLinear Linear NonDynamicallyQuantizableLinear",
        "loss": "BCELoss BCEWithLogitsLoss CTCLoss CosineEmbeddingLoss CrossEntropyLoss "
        "GaussianNLLLoss HingeEmbeddingLoss HuberLoss KLDivLoss L1Loss LinearCrossEntropyLoss "
        "MSELoss MarginRankingLoss MultiLabelMarginLoss MultiLabelSoftMarginLoss MultiMarginLoss "
        "NLLLoss NLLLoss2d PoissonNLLLoss SmoothL1Loss SoftMarginLoss TripletMarginLoss "
        "TripletMarginWithDistanceLoss",
        "module": "Module _WrappedHook",
        "normalization": "CrossMapLRN2d GroupNorm LayerNorm LocalResponseNorm RMSNorm",
        "padding": _each_dimension(
            "CircularPad", "ConstantPad", "ReflectionPad", "ReplicationPad", "ZeroPad"
        ),
        "pixelshuffle": "PixelShuffle PixelUnshuffle",
        "pooling": _each_dimension(
            "AdaptiveAvgPool", "AdaptiveMaxPool", "AvgPool", "LPPool", "MaxPool", "MaxUnpool"
        )
        + " FractionalMaxPool2d FractionalMaxPool3d",
        "rnn": "GRU GRUCell LSTM LSTMCell RNN RNNBase RNNCell RNNCellBase",
        "sparse": "Embedding EmbeddingBag",
        "transformer": "Transformer TransformerDecoder TransformerDecoderLayer "
        "TransformerEncoder TransformerEncoderLayer",
        "upsampling": "Upsample UpsamplingBilinear2d UpsamplingNearest2d",
    },
    prefix="torch.nn.modules.",
)
_OPTIMIZERS = (
    "ASGD Adadelta Adagrad Adam AdamW Adamax LBFGS NAdam Optimizer RAdam RMSprop Rprop SGD"
)

#: Made with a bare `__new__` and given a state. Their `__init__` never runs.
INSTANCES = (
    LAYERS
    | {Name("torch.nn", layer.qualname) for layer in LAYERS}
    | _names({name.lower(): name for name in _OPTIMIZERS.split()}, prefix="torch.optim.")
    | _names(
        {
            "argparse": "Namespace",
            "torch.nn.parallel.data_parallel": "DataParallel",
            "torch.nn.utils.parametrizations": "_Orthogonal _SpectralNorm _WeightNorm",
            "torch.nn.utils.parametrize": "ParametrizationList",
            "torch.nn.utils.prune": "CustomFromMask Identity L1Unstructured LnStructured "
            "PruningContainer RandomStructured RandomUnstructured",
            "torch.nn.utils.spectral_norm": "SpectralNorm SpectralNormLoadStateDictPreHook "
            "SpectralNormStateDictHook",
            "torch.nn.utils.weight_norm": "WeightNorm",
            "torch.optim": "Adafactor Muon SparseAdam " + _OPTIMIZERS,
            "torch.optim.lr_scheduler": "ChainedScheduler ConstantLR CosineAnnealingLR "
            "CosineAnnealingWarmRestarts CyclicLR ExponentialLR LambdaLR LinearLR MultiStepLR "
            "MultiplicativeLR OneCycleLR PolynomialLR ReduceLROnPlateau SequentialLR StepLR",
            "torch.optim.sparse_adam": "SparseAdam",
            "torch.optim.swa_utils": "AveragedModel SWALR",
            "uuid": "UUID",
        }
    )
)

#: Called on plain values, then filled or given a state.
CONTAINERS = _names(
    {
        "builtins": "dict",
        "collections": "OrderedDict defaultdict deque",
        "functools": "partial",
        "random": "Random",
        "types": "SimpleNamespace",
    }
)

#: Lightning's, under each name that it has had. Made with a bare `__new__`, and filled by key.
ATTRIBUTE_DICTS = _names(
    {
        "lightning.fabric.utilities.data": "AttributeDict",
        "lightning.pytorch.utilities.parsing": "AttributeDict",
        "lightning_fabric.utilities.data": "AttributeDict",
        "pytorch_lightning.utilities.parsing": "AttributeDict",
    }
)

_PATHS = "Path PosixPath PurePath PurePosixPath PureWindowsPath WindowsPath"

#: Called on plain values, and finished.
VALUES = _names(
    {
        "builtins": "complex range slice",
        "collections": "Counter",
        "datetime": "date datetime time timedelta timezone",
        "decimal": "Decimal",
        "fractions": "Fraction",
        "pathlib": _PATHS,
        "pathlib._local": _PATHS,
        "torch": "Size device",
        "torch.nn.utils.parametrizations": "_OrthMaps",
        "torch.torch_version": "TorchVersion",
    }
)

#: No file holds it: `stock` puts it into a graph.
WEIGHT_NORM_HOOK = Name("modelarchive.restore.stock", "weight_norm_hook")

#: The format's own, which check their arguments and so may be given any.
CONSTRUCTORS = _names(
    {
        FORMAT_MODULE: "generator numpy_array numpy_bit_generator numpy_dtype numpy_generator "
        "numpy_random_state numpy_scalar"
    }
) | {WEIGHT_NORM_HOOK}

#: Held, as a layer holds its activation, but never called by the graph.
HELD = _names(
    {
        "builtins": "Ellipsis bool float int list set str tuple",
        "numpy": "bool bool_ complex64 complex128 float16 float32 float64 int8 int16 int32 int64 "
        "uint8 uint16 uint32 uint64",
        "torch": "abs relu sigmoid tanh channels_last channels_last_3d contiguous_format "
        "preserve_format sparse_bsc sparse_bsr sparse_coo sparse_csc sparse_csr strided "
        "per_channel_affine per_channel_affine_float_qparams per_channel_symmetric "
        "per_tensor_affine per_tensor_symmetric " + " ".join(DTYPES),
        "torch._C._nn": "gelu log_sigmoid softplus",
        "torch.nn.functional": "celu elu gelu glu hardsigmoid hardswish hardtanh leaky_relu "
        "log_softmax logsigmoid mish relu relu6 selu sigmoid silu softmax softplus softsign tanh",
        "typing": "Any Dict List Tuple",
    }
)

ALL = INSTANCES | CONTAINERS | ATTRIBUTE_DICTS | VALUES | HELD
