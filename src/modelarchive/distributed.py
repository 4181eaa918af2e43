"""Storage for `torch.distributed.checkpoint`: a folder with one archive for each rank.

dcp.save(state, storage_writer=ArchiveWriter("run/step-1000"))
dcp.load(state, storage_reader=ArchiveReader("run/step-1000"))
"""

from modelarchive.dcp.reader import ArchiveReader
from modelarchive.dcp.writer import ArchiveWriter

__all__ = ["ArchiveReader", "ArchiveWriter"]
