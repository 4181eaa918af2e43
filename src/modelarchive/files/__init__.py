"""Reading and writing bytes: paths, file objects, URLs, and the members of zips and tars."""

from collections.abc import Collection

#: The file that a distributed checkpoint's folder is opened by.
CHECKPOINT_INDEX = "distributed-index.marz"
#: The same, and the ending of the ranks' files, where torch's own writer saved it.
TORCH_INDEX, TORCH_RANK_SUFFIX = ".metadata", ".distcp"

Bytes = bytes | bytearray | memoryview


def is_torch_checkpoint(names: Collection[str]) -> bool:
    """Whether a folder's files are those of torch's writer. Other programs have a .metadata too."""
    return TORCH_INDEX in names and any(name.endswith(TORCH_RANK_SUFFIX) for name in names)
