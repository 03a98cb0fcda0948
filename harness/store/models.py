"""The files of kept models, which travel from a worker in pieces.

A fit's own file records its model's checksum. A model file without that checksum is no model of
the fit, whether it is damaged or is left from another training.
"""

import hashlib
import io
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.store.result import MODEL_CHECKSUM, FitResult

PIECE_BYTES = 1 << 23


@dataclass(frozen=True)
class ModelPiece:
    fit_id: str
    offset: int
    content: bytes


class ModelSender(io.RawIOBase):
    """A file that sends on what is written to it, so that no process holds a model twice."""

    def __init__(self, fit_id: str, send: Callable[[ModelPiece], None]) -> None:
        self.fit_id, self.send, self.sent, self.hash = fit_id, send, 0, hashlib.sha256()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        piece = ModelPiece(self.fit_id, self.sent, bytes(data[:PIECE_BYTES]))
        self.send(piece)
        self.hash.update(piece.content)
        self.sent += len(piece.content)
        return len(piece.content)


class ModelFiles:
    def __init__(self, run_folder: Path) -> None:
        self.folder = run_folder / "models"

    def path(self, fit_id: str) -> Path:
        return self.folder / f"{fit_id}.npz"

    def _partial(self, fit_id: str) -> Path:
        return self.folder / f".{fit_id}.npz.{os.getpid()}.partial"

    def receive(self, piece: ModelPiece) -> None:
        """A fit that is tried again begins its file again."""
        self.folder.mkdir(exist_ok=True)
        with self._partial(piece.fit_id).open("ab" if piece.offset else "wb") as file:
            file.write(piece.content)

    def settle(self, result: FitResult) -> None:
        """Call it before the fit's file is written. A failure leaves an earlier result's model."""
        partial, path = self._partial(result.fit_id), self.path(result.fit_id)
        if "models" in result.kept:
            with partial.open("ab") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        elif result.status == "ok":
            path.unlink(missing_ok=True)
        partial.unlink(missing_ok=True)

    def holds(self, fit_id: str, values: Mapping[str, Any]) -> bool:
        """Whether the file is the model of the fit that has these values. It reads all of it."""
        try:
            with self.path(fit_id).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == values.get(MODEL_CHECKSUM)
        except OSError:
            return False
