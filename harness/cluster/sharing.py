"""Gives all the workers of a node one copy of the data sets' arrays.

The data sets travel as one block of bytes, which the node's first worker writes to a file. Each
process maps that file privately, so the arrays are ordinary writable ones that share their pages.
"""

import fcntl
import mmap
import os
import pickle
from collections.abc import Iterator, Mapping
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

_ALIGNMENT = 64
_INDEX_PLACE = 8  # the last bytes say where the index starts


def pack(values: Mapping[str, Any]) -> memoryview:
    block = BytesIO()

    def append(part: bytes | memoryview) -> slice:
        block.write(bytes(-block.tell() % _ALIGNMENT))
        start = block.tell()
        return slice(start, start + block.write(part))

    index = {}
    for name, value in values.items():
        arrays: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
        index[name] = [append(rest), *(append(array.raw()) for array in arrays)]
    block.write(append(pickle.dumps(index)).start.to_bytes(_INDEX_PLACE))
    return block.getbuffer()


class Unpacked(Mapping[str, Any]):
    """The values of a packed file. Each is unpickled when it is first asked for."""

    def __init__(self, descriptor: int) -> None:
        self._block = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY))
        self._index = pickle.loads(self._block[int.from_bytes(self._block[-_INDEX_PLACE:]) :])
        self._values: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            rest, *arrays = (self._block[place] for place in self._index[name])
            self._values[name] = pickle.loads(rest, buffers=arrays)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._index)


class NodeCopy:
    """The node's file of a block. The last worker to close it removes it."""

    def __init__(self, path: Path, block: Any) -> None:
        self.path, self.file = path, os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b")
        # Byte 0 is locked by whoever writes, and byte 1 is shared by all who use the file.
        fcntl.lockf(self.file, fcntl.LOCK_SH, 1, 1)
        fcntl.lockf(self.file, fcntl.LOCK_EX, 1, 0)
        written = self.file.seek(0, os.SEEK_END)
        if written < len(block):  # a writer may have been killed
            self.file.write(block[written:])
            self.file.flush()
        fcntl.lockf(self.file, fcntl.LOCK_UN, 1, 0)

    def close(self) -> None:
        with self.file, suppress(OSError):
            fcntl.lockf(self.file, fcntl.LOCK_UN, 1, 1)
            fcntl.lockf(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, 1)
            self.path.unlink()
