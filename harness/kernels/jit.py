"""The one way to compile a function with numba, and to keep its machine code on disk.

Numba's own cache lists all the forms of a function in one index, which it updates without a lock,
so two workers can leave an entry pointing at another form's code. Here each form has one file,
named by a digest of all that decides its code. There is no index, and so nothing to lock.
"""

import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from platformdirs import user_cache_path

from harness.system.atomic import write_atomically
from harness.system.digests import code_digest, digest

inline = numba.njit(inline="always")
"""For a helper that only kernels call. It becomes part of each of them."""


def jit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`@jit` or `@jit(**options)`, with `numba.njit`'s options.

    By default a kernel releases the interpreter's lock, and divides by zero as NumPy does. To
    compile one for a constant, such as a width, define it inside a function of that constant.
    """
    if function is None:
        return partial(jit, **options)
    options = {"nogil": True, "error_model": "numpy"} | options
    form = digest(*_describe(function), *_describe(options))
    if function.__closure__:  # two forms with one name would clash as symbols, once both are loaded
        function.__qualname__ += f"_{form}"
    kernel = numba.njit(**options)(function)
    if getattr(sys.modules.get(function.__module__), "__spec__", None):  # not a script or notebook
        # The source is read now, since it may have been edited by the time of the first call.
        kernel._cache = _Files(function, digest(form, code_digest(function.__module__)))
    return kernel


def _describe(value: Any) -> list[Any]:
    """A value that is compiled into a kernel, as parts for `digest`."""
    if inspect.isfunction(function := inspect.unwrap(value)):
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        place = [function.__module__, function.__qualname__, function.__code__.co_firstlineno]
        return [place, *(part for cell in cells for part in _describe(cell))]
    if isinstance(value, dict):
        return [repr({k: sorted(v) if isinstance(v, set) else v for k, v in value.items()})]
    return [dumps(value)]


class _Files(NullCache):
    """Where no folder can be written, each process compiles for itself."""

    def __init__(self, function: Callable[..., Any], source: str) -> None:
        self._name, self._source = function.__name__.strip("<>"), source
        self._beside = Path(inspect.getfile(function)).parent / "__pycache__"

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        settings = numba.config.BOUNDSCHECK, repr(numba.config.OPT)
        processor = codegen.magic_tuple()  # its architecture, model and features
        key = digest(self._source, str(signature), processor, versions, settings)
        folders = [self._beside, user_cache_path("recharness") / "kernels"]
        if numba.config.CACHE_DIR:
            folders = [Path(numba.config.CACHE_DIR)]
        return [folder / f"{self._name}-{key}.kernel" for folder in folders]

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for path in self._paths(signature, context.codegen()):
            # A missing or damaged file, or a numba whose internals differ, only costs compiling.
            with suppress(Exception):
                check, _, content = path.read_bytes().partition(b"\n")
                if check.decode() == digest(content):
                    return CompileResult._rebuild(context, *pickle.loads(content))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        for path in self._paths(signature, compiled.codegen):
            with suppress(Exception):
                if not compiled.library.has_dynamic_globals:  # addresses, of this process only
                    content = dumps(compiled._reduce())
                    write_atomically(path, digest(content).encode() + b"\n" + content)
                return
