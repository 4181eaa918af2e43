"""NVlabs persistence pickles: StyleGAN2-ADA, StyleGAN3, EDM and their descendants.

Each persistent object is pickled with the text of its class's module, but not the module's name.
"""

from __future__ import annotations

from modelarchive.contents import SourceModule, module_path
from modelarchive.errors import UnsupportedFormatError
from modelarchive.formats.generated import unused_name
from modelarchive.formats.reading import Reading
from modelarchive.graph.nodes import Graph, Name, Node, Object, installed, mapping_of
from modelarchive.graph.walk import globals_in, walk

_VERSION = 6
_TENSORFLOW_NETWORK = Name("dnnlib.tflib.network", "Network")

#: Stands in for the original even where that is at hand: its classes pickle their own source.
_PERSISTENCE = "from modelarchive import is_persistent, persistent_class\n"
#: The one thing in `dnnlib` that most models need, for when its source is not given.
_EASY_DICT = '''\
class EasyDict(dict):
    """A dictionary whose keys are attributes too."""

    __setattr__ = dict.__setitem__
    __delattr__ = dict.__delitem__

    def __getattr__(self, key):
        if key not in self:
            raise AttributeError(key)
        return self[key]
'''


def _add(reading: Reading, name: str, text: str, is_package: bool = False) -> None:
    reading.codebase.modules[name] = SourceModule(name, module_path(name, is_package), text)


def normalise(graph: Graph, reading: Reading) -> None:
    names = [node.name for node in globals_in(graph)]
    if _TENSORFLOW_NETWORK in names:
        raise UnsupportedFormatError(
            f"{reading.input.name} holds networks for the TensorFlow version of StyleGAN.",
            remedy="Convert it with legacy.py of stylegan2-ada-pytorch, and migrate the result.",
        )
    modules: dict[str, str] = {}
    for node in walk(graph):
        if type(node) is not Object or (maker := node.maker_name) is None:
            continue
        if maker.qualname != "_reconstruct_persistent_obj":
            continue
        reading.origin = "nvlabs"
        # Some repos keep torch_utils inside a package of their own.
        _add(reading, maker.module, _PERSISTENCE)
        text, class_name, state = _fields(node, reading)
        if text not in modules:
            modules[text] = unused_name("persistent_source", reading.codebase.modules)
            _add(reading, modules[text], text)
        node.maker, node.args, node.new = installed(modules[text], class_name), (), True
        node.state = state
    if not modules:
        return
    reading.evidence.add("torch", "NVlabs' persistence wrote it", "1.7")
    texts = [*modules, *reading.source_texts("torch_utils.misc")]
    is_used = any("dnnlib" in text for text in texts) or Name("dnnlib.util", "EasyDict") in names
    if is_used and not reading.source_texts("dnnlib"):
        _add(reading, "dnnlib", "from .util import EasyDict\n", is_package=True)
        _add(reading, "dnnlib.util", _EASY_DICT)


def _fields(node: Object, reading: Reading) -> tuple[str, str, Node]:
    match [mapping_of(argument) or getattr(argument, "entries", None) for argument in node.args]:
        case [{"version": version}] if version != _VERSION:
            raise UnsupportedFormatError(
                f"{reading.input.name} has version {version!s} of NVlabs' persistence format, "
                f"and only version {_VERSION} is known.",
                remedy="Load it with the code that wrote it, and save it with modelarchive.save.",
            )
        case [{"type": "class", "module_src": str(text), "class_name": str(name), "state": state}]:
            return text, name, state
    raise reading.damaged("a persistent object lacks its source, its class or its state")
