"""The loss and its gradients for a whole stack, traced into one flat graph."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from harness.engine.dropout import KeyedDropout
from harness.engine.layout import Layout
from harness.errors import FitError


def make_losses(layout: Layout, penalised: bool) -> Callable[..., Tensor]:
    """The loss of each row of one fit's batch."""

    def losses(
        dense: Tensor,
        pooled: Sequence[Tensor],
        texts: Sequence[Tensor],
        l2: Tensor,
        key: Tensor,
        target: Tensor,
    ) -> Tensor:
        rows = layout.name_rows(pooled, texts)
        with KeyedDropout(key):
            logits = layout.call(dense, lambda model: model(*rows), training=True)
        if logits.shape != target.shape:
            raise ValueError(f"score must give one logit a row, not the shape {logits.shape}")
        # Binary cross-entropy, or the squared error.
        found = softplus(logits) - target * logits if layout.ranks else (logits - target).square()
        if penalised:
            found = found + l2 * sum(part.square().sum((0, 2)) for part in pooled)
        return found

    return losses


def make_gradient(layout: Layout, penalised: bool) -> Callable[..., tuple[Tensor, ...]]:
    """(dense, l2, key, target, weight, *rows, *texts) → (loss, ∂dense, *∂rows), lanes first."""
    banks, losses = len(layout.banks), make_losses(layout, penalised)

    def loss(*inputs: Any) -> Tensor:
        return (losses(*inputs[:-1]) * inputs[-1]).sum()

    stacked = torch.vmap(torch.func.grad_and_value(loss, argnums=(0, 1)))

    def gradient(
        dense: Tensor, l2: Tensor, key: Tensor, target: Tensor, weight: Tensor, *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        (d_dense, d_rows), value = stacked(
            dense, inputs[:banks], inputs[banks:], l2, key, target, weight
        )
        return value, d_dense.contiguous(), *(part.contiguous() for part in d_rows)

    return gradient


def can_compile(device: torch.device) -> bool:
    """Whether this machine has what Inductor needs: a C++ compiler, Python's headers and Triton."""
    compiler = os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")
    if not shutil.which(compiler) or not Path(sysconfig.get_path("include"), "Python.h").exists():
        return False
    if device.type == "cuda":
        return bool(find_spec("triton")) and torch.cuda.get_device_capability() >= (7, 0)
    return True


def is_out_of_memory(error: Exception) -> bool:
    """Torch's CPU allocator raises a plain RuntimeError."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(
        error
    )


def trace(function: Callable[..., Any], inputs: Sequence[Tensor], compiled: bool) -> Any:
    """`function` for inputs of exactly these shapes, without vmap's and autograd's overhead."""
    from torch import _inductor
    from torch.fx.experimental.proxy_tensor import make_fx

    # Tracing runs the function, and it may write to its inputs.
    copies = [x.new_empty_strided(x.shape, x.stride()).copy_(x) for x in inputs]
    try:
        graph = make_fx(function)(*copies)
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        raise FitError(
            f"the model cannot be stacked ({str(error).splitlines()[0]}). A StackedModel must not "
            "branch on values, or draw random numbers except by dropout: make it a PlainModel"
        ) from error
    graph.graph.eliminate_dead_code()
    graph.recompile()
    if not compiled:
        return graph.forward
    # Inductor is called directly: the shapes are fixed, so Dynamo's guards would only cost time.
    settings = {"size_asserts": False, "compile_threads": 1}
    if not inputs[0].is_cpu or graph.graph.find_nodes(op="get_attr"):
        return _inductor.compile(graph, [*copies], settings)
    # This entry point caches the whole graph on disk, and not only its kernels. It is kept from
    # graphs with constants, such as a model's buffers, lest it serve one with other values.
    return _inductor.standalone_compile(
        graph, [*copies], dynamic_shapes="from_example_inputs", options={"config_patches": settings}
    )
