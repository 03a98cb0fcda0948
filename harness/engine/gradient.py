"""The gradients for a whole stack, traced into one flat graph."""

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

from harness.engine.layout import Layout
from harness.engine.losses import make_losses
from harness.errors import FitError
from harness.kernels.fallback import CompileError, compiling, is_out_of_memory


def make_gradient(layout: Layout, penalised: bool) -> Callable[..., tuple[Tensor, ...]]:
    """(dense, l2, key, target, weight, *rows, *texts, *own) → (loss, ∂dense, *∂rows).

    The lanes are the first axis of each.
    """
    banks, losses = len(layout.banks), make_losses(layout, penalised)
    looked_up = banks + len(layout.texts)

    def loss(*inputs: Any) -> Tensor:
        return (losses(*inputs[:-1]) * inputs[-1]).sum()

    stacked = torch.vmap(torch.func.grad_and_value(loss, argnums=(0, 1)))

    def gradient(
        dense: Tensor, l2: Tensor, key: Tensor, target: Tensor, weight: Tensor, *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        rows, texts = inputs[:banks], inputs[banks:looked_up]
        own = dict(zip(layout.own_names, inputs[looked_up:], strict=True))
        (d_dense, d_rows), value = stacked(dense, rows, texts, own, l2, key, target, weight)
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


def trace(function: Callable[..., Any], inputs: Sequence[Tensor], compiled: bool) -> Any:
    """`function` for inputs of exactly these shapes, without vmap's and autograd's overhead."""
    # Tracing runs the function, and it may write to its inputs.
    copies = [x.new_empty_strided(x.shape, x.stride()).copy_(x) for x in inputs]
    try:
        with compiling("Tracing with torch.fx"):
            from torch.fx.experimental.proxy_tensor import make_fx

            graph = make_fx(function)(*copies)
            graph.graph.eliminate_dead_code()
            graph.recompile()
    except CompileError as error:
        _check_that_it_stacks(function, copies)
        if compiled:
            raise
        error.note_fallback()
        return torch.inference_mode(False)(function)
    return _compile(graph, copies) if compiled else graph.forward


def _check_that_it_stacks(function: Callable[..., Any], inputs: Sequence[Tensor]) -> None:
    """The model has run by itself already, so what fails here is stacking it."""
    try:
        function(*inputs)
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        raise FitError(
            f"the model cannot be stacked ({str(error).splitlines()[0]}). A StackedModel must not "
            "branch on values, or draw random numbers except by dropout: make it a TorchModel or "
            "a PlainModel"
        ) from error


@compiling("Compiling with Inductor")
def _compile(graph: torch.fx.GraphModule, inputs: Sequence[Tensor]) -> Any:
    """Inductor is called directly: the shapes are fixed, so Dynamo's guards would be a waste."""
    from torch import _inductor

    settings = {"size_asserts": False, "compile_threads": 1}
    if not inputs[0].is_cpu or graph.graph.find_nodes(op="get_attr"):
        found: Any = _inductor.compile(graph, [*inputs], settings)
    else:
        # This entry point caches the whole graph on disk, and not only its kernels. It is kept
        # from graphs with constants, such as a model's buffers, lest it serve other values.
        options = {"config_patches": settings}
        found = _inductor.standalone_compile(
            graph, [*inputs], dynamic_shapes="from_example_inputs", options=options
        )
    with torch.no_grad():
        found(*inputs)  # some of it is only built or loaded by the first call
    return found
