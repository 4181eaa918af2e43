"""Finds the program and the module in the zip that holds them."""

from __future__ import annotations

from collections.abc import Callable

from modelarchive.contents import MAIN_CODEBASE
from modelarchive.errors import MigrationError
from modelarchive.files.zips import Zip
from modelarchive.formats.generated import add_traced_module
from modelarchive.formats.reading import Reading
from modelarchive.formats.torch.torchscript.dating import note_code, note_version, release_of
from modelarchive.formats.torch.torchscript.model_json import read_model_json
from modelarchive.formats.torch.torchscript.pickles import read_values
from modelarchive.formats.torch.torchscript.program import ScriptProgram, Untranslatable
from modelarchive.formats.torch.zip_file import note_record, storage_loader
from modelarchive.graph.nodes import Name, Node

MODULE_STEM = "scripted_model"


def read_file(reading: Reading, zip: Zip) -> tuple[ScriptProgram, Node]:
    """What `torch.jit.save` wrote."""
    if folder := zip.folder_of("model.json"):
        try:
            return read_model_json(reading, zip, folder)
        except Untranslatable as error:
            raise MigrationError(f"{reading.input.name} cannot be read: {error}.") from None
    folder = zip.folder_of("constants.pkl") or ""
    note_record(reading, zip, folder, "byteorder")
    note_version(reading, zip, folder)
    loaders = [storage_loader(zip, folder, f"{name}/{{}}") for name in ("constants", "data")]
    return read_program(reading, zip, folder, folder + "code/", *loaders)


def read_program(
    reading: Reading,
    zip: Zip,
    pickles: str,
    code: str,
    constant_storages: Callable[[Node], Node],
    data_storages: Callable[[Node], Node],
) -> tuple[ScriptProgram, Node]:
    """A module whose two pickles are in the folder `pickles`, and its code in the folder `code`."""

    def code_of(module: str) -> bytes | None:
        member = f"{code}{module.replace('.', '/')}.py"
        return zip.read(member) if member in zip.members else None

    constants = read_values(reading, zip.read(pickles + "constants.pkl"), constant_storages)
    if type(constants) is not tuple:
        raise reading.damaged("its constants are not a tuple")
    root = read_values(reading, zip.read(pickles + "data.pkl"), data_storages)
    note_code(reading, zip, code)
    return ScriptProgram(code_of, release_of(reading)[0], list(constants)), root


def translated(reading: Reading, program: ScriptProgram, root: Node) -> Node:
    """The eager module. Its source joins the file's codebase."""
    try:
        # The translation asks torch about its operators.
        from modelarchive.formats.torch.torchscript.objects import eager_module
    except ImportError as error:
        if reading.finds_source:
            raise ImportError(
                f"Translating the TorchScript in {reading.input.name} needs torch: {error}"
            ) from error
        # Its tensors can be listed all the same.
        return root

    def add_module(text: str) -> Name:
        if "float(round(" in text and not release_of(reading)[1]:
            reading.report.warnings.append(
                "The code rounds a float. Halves go to the even number, as from torch 1.7 on; "
                'if torch 1.6 wrote the file, pass saved_with="torch==1.6".'
            )
        return Name(add_traced_module(reading.codebase, MODULE_STEM, text), "", MAIN_CODEBASE)

    return eager_module(program, root, add_module, reading.input.name)
