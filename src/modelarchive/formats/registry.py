"""Every format and normaliser, in the order in which they are tried."""

from modelarchive.formats import megengine, pretrained
from modelarchive.formats.arrays import npy, npz, safetensors_file, sharded, theano
from modelarchive.formats.dating import torch_traits
from modelarchive.formats.pickles import (
    by_value,
    long_bytes,
    numpy_arrays,
    nvlabs,
    plain,
    portable_values,
    strings,
)
from modelarchive.formats.reading import Catalogue, Normaliser
from modelarchive.formats.torch import (
    distributed,
    exported,
    fx,
    legacy_file,
    package,
    tar_file,
    tensors,
    torchscript,
    zip_file,
)
from modelarchive.formats.wrappers import compressed, zip_series

# A special case of another format goes before it.
CATALOGUE = Catalogue(
    formats=(
        pretrained.FORMAT,
        # Its length can begin with any byte, and so with another format's magic.
        safetensors_file.FORMAT,
        # It must come before every format that looks inside a zip.
        zip_series.FORMAT,
        legacy_file.FORMAT,
        package.FORMAT,
        exported.FORMAT,
        torchscript.FORMAT,
        distributed.FORMAT,
        npy.FORMAT,
        sharded.FORMAT,
        theano.FORMAT,
        tar_file.FORMAT,
        zip_file.FORMAT,
        npz.FORMAT,
        compressed.FORMAT,
        plain.FORMAT,
    ),
    serials=(
        legacy_file.SERIAL,
        compressed.SERIAL,
        npy.SERIAL,
        zip_series.SERIAL,
        plain.SERIAL,
        tar_file.SERIAL,
    ),
)

# dill has its own way of writing arrays, so its values come first.
# Arrays are made before the tensors that hold them, and Python 2's strings are settled last.
NORMALISERS: tuple[Normaliser, ...] = (
    by_value.normalise,
    numpy_arrays.normalise,
    tensors.normalise,
    long_bytes.normalise,
    megengine.normalise,
    portable_values.normalise,
    theano.normalise,
    fx.normalise,
    nvlabs.normalise,
    sharded.warn_of_lone_shard,
    distributed.warn_of_lone_rank,
    strings.normalise,
    torch_traits.normalise,
)
