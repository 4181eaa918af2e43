"""Finds, for each storage that is to be written, what the base has of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from blake3 import blake3

from modelarchive.container.bases.chain import Blobs
from modelarchive.container.entries import TensorEntry
from modelarchive.container.names import GRAPH_FOLDERS
from modelarchive.container.plan import Match, Owner
from modelarchive.container.storages import load_codec
from modelarchive.graph.nodes import Storage
from modelarchive.tensors.chunks import CHUNK
from modelarchive.util.threads import WORTH_A_THREAD, Pool, Spare, Task, in_order

_T = TypeVar("_T")

#: This much of a tensor is coded both ways, to see whether its difference pays.
_TRIAL = 1 << 16
#: A difference must be at most this share of the tensor alone, since it costs time and a file.
_WORTH_DEPENDING = 0.97
#: What naming the counterpart adds to the manifest, beside the name itself.
_NAMING = 16

_buffers = Spare(lambda: memoryview(bytearray(CHUNK)))


def match_all(base: Blobs, owners: Mapping[Storage, Owner]) -> dict[Storage, Match]:
    """An equal blob is found by its content, and a counterpart by its name.

    The storages are read on this thread, as the writer reads them. The base is read on others.
    """
    wanted = {storage: owner for storage, owner in owners.items() if storage.nbytes}
    counterparts = _Counterparts(base)
    named = {storage: counterparts.of(owner) for storage, owner in wanted.items()}
    with Pool() as pool:
        matcher = _Matcher(base, pool)
        trials = matcher.trials(wanted, named)
        matches = matcher.equals(trials, named)
    for storage, trial in trials.items():
        if storage not in matches and trial.pays and (name := named[storage]):
            matches[storage] = Match(name, False, base.storage(name, is_copy=True), trial.alone)
    return matches


class _Trial(NamedTuple):
    #: The digest of its first chunk, and of its counterpart's.
    start: bytes
    counterpart_start: bytes | None = None
    #: The share of its size that it takes when it is coded alone.
    alone: float = 1.0
    pays: bool = False


class _Matcher:
    def __init__(self, base: Blobs, pool: Pool) -> None:
        self._base, self._pool, self._sizes = base, pool, base.sizes()

    def _in_order(self, jobs: Iterable[tuple[int, partial[_T]]]) -> Iterator[_T]:
        tasks = (
            self._pool.submit(job) if size >= WORTH_A_THREAD else Task(job) for size, job in jobs
        )
        return in_order(tasks, ahead=2 * self._pool.threads)

    def trials(
        self, owners: Mapping[Storage, Owner], named: Mapping[Storage, str | None]
    ) -> dict[Storage, _Trial]:
        jobs = (
            (s.nbytes, partial(self._trial, next(s.chunks(CHUNK)), owner.tensor.dtype, named[s]))
            for s, owner in owners.items()
        )
        return dict(zip(owners, self._in_order(jobs), strict=True))

    def _trial(self, chunk: memoryview, dtype: str, name: str | None) -> _Trial:
        start = blake3(chunk).digest()
        if name is None:
            return _Trial(start)
        codec, buffer = load_codec(), _buffers.take()
        old = buffer[: min(CHUNK, self._sizes[name])]
        self._base.storage(name).read_into(old)
        # The end of the chunk, since the first rows of an embedding are seldom like the rest.
        end = min(len(chunk), len(old))
        sample = slice(max(end - _TRIAL, 0), end)
        alone = len(codec.encode(chunk[sample], dtype))
        against = len(codec.encode_against(chunk[sample], old[sample], dtype))
        scale = max(self._sizes[name] / _TRIAL, 1)
        pays = against + (len(name) + _NAMING) / scale <= alone * _WORTH_DEPENDING
        trial = _Trial(start, blake3(old).digest(), alone / len(chunk[sample]), pays)
        _buffers.put_back(buffer)
        return trial

    def _digest_of(self, blob: Storage, start: int) -> bytes:
        buffer = _buffers.take()
        chunk = buffer[: min(CHUNK, blob.nbytes - start)]
        blob.read_into(chunk, start)
        digest = blake3(chunk).digest()
        _buffers.put_back(buffer)
        return digest

    def equals(
        self, trials: Mapping[Storage, _Trial], named: Mapping[Storage, str | None]
    ) -> dict[Storage, Match]:
        sizes = {storage.nbytes for storage in trials}
        starts = {named[storage]: trial.counterpart_start for storage, trial in trials.items()}
        unread = [name for name, n in self._sizes.items() if n in sizes and name not in starts]
        jobs = (
            (self._sizes[n], partial(self._digest_of, self._base.storage(n), 0)) for n in unread
        )
        starts.update(zip(unread, self._in_order(jobs), strict=True))
        alike = defaultdict(list)
        for name, start in starts.items():
            if name is not None:
                alike[self._sizes[name], start].append(name)
        matches = {}
        for storage, trial in trials.items():
            names = alike.get((storage.nbytes, trial.start), [])
            for name in sorted(names, key=lambda name: name != named[storage]):
                if storage.nbytes <= CHUNK or self._rest_is_equal(storage, name):
                    matches[storage] = Match(name, is_equal=True)
                    break
        return matches

    def _rest_is_equal(self, storage: Storage, name: str) -> bool:
        def is_equal(number: int, chunk: memoryview) -> bool:
            return blake3(chunk).digest() == self._digest_of(blob, number * CHUNK)

        blob, chunks = self._base.storage(name), enumerate(storage.chunks(CHUNK))
        jobs = ((CHUNK, partial(is_equal, number, chunk)) for number, chunk in chunks if number)
        return all(self._in_order(jobs))


class _Counterparts:
    """A fine-tune often has its base's names under a prefix, or without one."""

    def __init__(self, base: Blobs) -> None:
        #: By a tensor's kind and the last parts of its name, the blobs that fit.
        self._blobs: dict[Hashable, set[str]] = defaultdict(set)
        self._by_whole_name: dict[Hashable, str] = {}
        sizes = base.sizes()
        for table in GRAPH_FOLDERS:
            for name, entry in base.members.manifest.get(table, {}).items():
                parts = {f".{part}": each for part, each in entry.get("parts", {}).items()}
                for suffix, tensor in ({"": entry} | parts).items():
                    if sizes.get(tensor.get("storage")):
                        for alias in (name, *entry.get("aliases", ())):
                            self._add(alias + suffix, tensor)

    def _add(self, name: str, tensor: TensorEntry) -> None:
        kind = _kind(tensor["dtype"], tensor["shape"])
        self._by_whole_name.setdefault((kind, name), tensor["storage"])
        for ending in _endings(name):
            self._blobs[kind, ending].add(tensor["storage"])

    def of(self, owner: Owner) -> str | None:
        """The blob whose tensor's name has the longest ending in common, if only one does."""
        kind = _kind(owner.tensor.dtype, owner.tensor.shape)
        for ending in _endings(owner.name):
            if blob := self._by_whole_name.get((kind, ending)):
                return blob
            if blobs := self._blobs.get((kind, ending)):
                return next(iter(blobs)) if len(blobs) == 1 else None
        return None


def _kind(dtype: str, shape: Sequence[int]) -> Hashable:
    """Without the number of rows, since an embedding may have grown."""
    return dtype, len(shape), tuple(shape[1:])


def _endings(name: str) -> list[str]:
    """The longest first."""
    parts = name.rsplit(".", 16)
    return [".".join(parts[start:]) for start in range(len(parts))]
