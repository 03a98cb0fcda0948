"""Keeps what a model does to Python's, NumPy's and torch's global state from any other fit."""

import os
import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch


def _set_device(device: torch.device) -> None:
    if torch.get_default_device() != device:  # even setting the CPU would slow every operation
        torch.set_default_device(None if device.type == "cpu" else device)


def _set_determinism(on: bool) -> None:
    if torch.are_deterministic_algorithms_enabled() != on:  # setting it imports the compiler
        torch.use_deterministic_algorithms(on)


_SETTINGS: list[tuple[Callable[[], Any], Callable[[Any], Any]]] = [
    (random.getstate, random.setstate),
    (np.random.get_state, np.random.set_state),
    (torch.get_rng_state, torch.set_rng_state),
    (np.geterr, lambda modes: np.seterr(**modes)),
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.get_default_device, _set_device),
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    (torch.get_num_threads, torch.set_num_threads),
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    (torch.are_deterministic_algorithms_enabled, _set_determinism),
    (os.getcwd, os.chdir),
]


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Inside, the global generators start from `seed`. Afterwards all is as it was."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        for read, write in _SETTINGS:
            stack.callback(write, read())
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(seed)
        yield
