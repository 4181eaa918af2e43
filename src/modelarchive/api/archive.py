"""`open`: a file's manifest, tensors and source, without running any of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from modelarchive import container
from modelarchive.api import nested, pipeline
from modelarchive.api.pipeline import Fetch, Knowledge, SourcePaths
from modelarchive.contents import Contents
from modelarchive.environment.incidental import imports_are_incidental
from modelarchive.errors import ArchiveError, MigrationError
from modelarchive.files.inputs import Bases, File, Input, open_input
from modelarchive.graph.nodes import Tensor
from modelarchive.graph.places import tensors_by_name
from modelarchive.limits import Limits
from modelarchive.report import Report
from modelarchive.restore.trust import code_digest
from modelarchive.util.signals import handlers_deferred
from modelarchive.util.text import closest

if TYPE_CHECKING:
    from modelarchive.tensors.devices import MapLocation


@imports_are_incidental()
def open(
    file: File,
    *,
    map_location: MapLocation = "cpu",
    source: SourcePaths = None,
    fetch: Fetch = False,
    base: Bases = None,
    storage_options: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
) -> Archive:
    """Look inside an archive or an older file. The arguments are `load`'s."""
    known = Knowledge.parse(source, None, None, fetch=fetch)
    with ExitStack() as cleanup:
        input = cleanup.enter_context(
            open_input(file, storage_options=storage_options, limits=limits, base=base)
        )
        archive = Archive(input, known, map_location)
        archive._cleanup = cleanup.pop_all()
        return archive


class Archive:
    """An open file, as `open` returns it. Use it in a `with` block, or call `close`.

    Attributes:
        manifest: The manifest, as `spec/manifest.md` defines it. For an older file, the one that
            describes it as it is.
    """

    def __init__(self, input: Input, known: Knowledge, map_location: MapLocation) -> None:
        self._input, self._known, self._map_location = input, known, map_location
        self._cleanup: ExitStack | None = ExitStack()
        self._incomplete: MigrationError | ImportError | None = None
        self._pickled_graph: Callable[[], bytes] | None = None
        self.manifest: dict[str, Any]
        if container.is_archive(input):
            self.manifest, self._pickled_graph = container.read_manifest_and_graph(input)
        else:
            self.manifest = nested.with_nested(container.describe(self._contents), self._nested)

    @cached_property
    @handlers_deferred()
    def _contents(self) -> Contents:
        self._require_open()
        try:
            return pipeline.read(self._input, self._known, Report())
        except (MigrationError, ImportError) as error:
            # The tensors of an older file do not need its source.
            self._incomplete = error
            return pipeline.read(self._input, self._known, Report(), find_source=False)

    @cached_property
    @handlers_deferred()
    def _nested(self) -> dict[str, Tensor]:
        return nested.nested_tensors(self._contents.graph, self._input)

    def _shown(self) -> dict[str, Any]:
        """The manifest to summarise. An archive's own does not list the tensors inside bytes."""
        # A remote graph is fetched only if there would be no tensor to show without it.
        is_costly = self._input.is_remote and self.manifest["tensors"]
        if self._pickled_graph and self._cleanup is not None and not is_costly:
            with suppress(ArchiveError):
                if nested.may_hold_files(self._pickled_graph()):
                    return nested.with_nested(self.manifest, self._nested)
        return self.manifest

    @cached_property
    def tensors(self) -> Mapping[str, Any]:
        """Tensors and arrays by name. Each is read, and checked, when it is looked up.

        Those of a whole file that an object keeps as bytes, as skorch's do, are among them.
        """
        return _Tensors(tensors_by_name(self._contents.graph) | self._nested, self)

    @cached_property
    def sources(self) -> Mapping[str, str]:
        """Each module's source by its name; by `src_2:name` for a second archive's, and so on."""
        contents = self._contents
        if isinstance(self._incomplete, ImportError):
            raise self._incomplete
        return {name: module.text for name, module in contents.modules_by_name().items()}

    @cached_property
    def code_digest(self) -> str:
        """Names the code that loading would run. Once you have reviewed it, pass it as `trust`."""
        contents = self._contents
        if self._incomplete is not None:
            raise self._incomplete
        return code_digest(contents)

    def close(self) -> None:
        if self._cleanup is not None:
            self._cleanup.close()
            self._cleanup = None

    def _require_open(self) -> None:
        if self._cleanup is None:
            raise ValueError(f"{self._input.name} is closed. Read from it inside the with block.")

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Archive {self._input.name!r}>"

    def _repr_html_(self) -> str:
        from modelarchive.report.markup import archive_html

        return archive_html(self._input.name, self._shown())


class _Tensors(Mapping[str, Any]):
    def __init__(self, nodes: dict[str, Tensor], archive: Archive) -> None:
        self._nodes, self._archive = nodes, archive

    def __getitem__(self, name: str) -> Any:
        if name not in self._nodes:
            raise KeyError(f"There is no tensor {name!r}.{closest(name, self._nodes)}")
        self._archive._require_open()
        node = self._nodes[name]
        # A handler that read this archive too would wait for ever for its stream.
        with handlers_deferred():
            from modelarchive.tensors.materialize import materialize

            (value,) = materialize([node], map_location=self._archive._map_location)
        return value.detach() if node.kind in ("tensor", "parameter") else value

    def __contains__(self, name: object) -> bool:
        return name in self._nodes

    def __iter__(self) -> Iterator[str]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)
