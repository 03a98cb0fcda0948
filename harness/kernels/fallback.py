"""Turns any failure of a compiler into one error, after which a slower path can take over."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from harness.errors import FitError

FUSING = "Fusing the step with Triton"
AIMF_KERNELS = "Building AIMF's kernels with Triton"

taken: dict[str, str] = {}
"""For each fast path that this process has had to leave, a sentence for the user."""


class CompileError(FitError):
    def __init__(self, path: str, cause: Exception) -> None:
        lines = [line.strip() for line in str(cause).splitlines() if line.strip()]
        self.path, self.reason = path, ": ".join([type(cause).__name__, *lines[:1]])[:200]
        super().__init__(f"{path} failed ({self.reason}). Set resources.compile to auto or false")

    def note_fallback(self) -> None:
        taken.setdefault(
            self.path, f"{self.path} failed ({self.reason}), so a slower path was used"
        )


def is_out_of_memory(error: BaseException) -> bool:
    """Torch's CPU allocator raises a plain RuntimeError."""
    refused = "allocate memory" in str(error)
    return refused or isinstance(error, MemoryError | torch.OutOfMemoryError)


@contextmanager
def compiling(path: str) -> Iterator[None]:
    """Around code that needs a compiler or torch's internals. `path` names it for the user."""
    try:
        yield
    except Exception as error:
        if isinstance(error, FitError) or is_out_of_memory(error):
            raise
        raise CompileError(path, error) from error
