"""Reading and writing bytes: paths, file objects, URLs, and the members of zips and tars."""

#: The file that a distributed checkpoint's folder is opened by.
CHECKPOINT_INDEX = "distributed-index.marz"

Bytes = bytes | bytearray | memoryview
