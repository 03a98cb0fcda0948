"""The disk cache of compiled kernels."""

import importlib
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numba
import pytest

from harness.kernels import jit
from harness.system.digests import code_digest

HELPER = """
from harness.kernels.jit import inline
@inline
def shift(x):
    return x + {}
"""
KERNELS = """
from harness.kernels.jit import jit
from jit_helper import shift
def times(width):
    @jit
    def kernel(x):
        return shift(x) * width
    return kernel
"""


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Imports the kernels again, as a new worker would."""
    (tmp_path / "jit_helper.py").write_text(HELPER.format(0))
    (tmp_path / "jit_kernels.py").write_text(KERNELS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(jit, "user_cache_path", lambda name: tmp_path / "home")

    def forget():
        code_digest.cache_clear()
        for name in "jit_helper", "jit_kernels":
            sys.modules.pop(name, None)

    yield lambda: forget() or importlib.import_module("jit_kernels").times
    forget()


def call(kernel, x=1):
    """The result, and whether the code came from the disk."""
    return kernel(x), bool(kernel.stats.cache_hits)


def test_widths_that_are_saved_at_once_keep_their_own_code(fresh, monkeypatch):
    kernels = [fresh()(width) for width in (2, 3)]
    with monkeypatch.context() as patch:
        patch.setattr(jit, "write_atomically", lambda *_: None)
        assert [call(kernel) for kernel in kernels] == [(2, False), (3, False)]
    together, write = Barrier(2), jit.write_atomically
    monkeypatch.setattr(jit, "write_atomically", lambda *file: (together.wait(9), write(*file)))

    def save(kernel):
        kernel._cache.save_overload(*next(iter(kernel.overloads.items())))

    with ThreadPoolExecutor() as pool:
        list(pool.map(save, kernels))
    assert [call(fresh()(width)) for width in (3, 2)] == [(3, True), (2, True)]


def test_each_type_of_argument_has_its_own_code(fresh):
    assert call(fresh()(2), 1) == (2, False)
    assert call(fresh()(2), 0.25) == (0.5, False)


def test_an_edit_to_an_inlined_helper_is_noticed(fresh, tmp_path):
    imported_before = fresh()(2)
    assert call(fresh()(3)) == (3, False)
    (tmp_path / "jit_helper.py").write_text(HELPER.format(10))
    assert imported_before(1) == 2
    assert [call(fresh()(width)) for width in (2, 3)] == [(22, False), (33, False)]


def test_another_processor_does_not_get_this_ones_code(fresh, monkeypatch):
    kernel = fresh()(2)
    assert [call(kernel), call(fresh()(2))] == [(2, False), (2, True)]
    codegen = kernel.targetctx.codegen()
    triple, model, features = codegen.magic_tuple()
    monkeypatch.setattr(codegen, "magic_tuple", lambda: (triple, model, features + ",-other"))
    assert call(fresh()(2)) == (2, False)


def test_a_damaged_file_is_replaced(fresh, tmp_path):
    call(fresh()(2))
    (file,) = tmp_path.glob("__pycache__/*")
    file.write_bytes(file.read_bytes()[:-100])
    assert [call(fresh()(2)) for _ in range(2)] == [(2, False), (2, True)]


@pytest.mark.parametrize("blocked", [["__pycache__"], ["__pycache__", "home"]])
def test_a_read_only_install_uses_the_home_or_else_no_cache(fresh, tmp_path, blocked):
    for name in blocked:
        (tmp_path / name).touch()  # a file in the folder's place stops even root
    assert [call(fresh()(2)) for _ in range(2)] == [(2, False), (2, "home" not in blocked)]
