"""A compiled graph's calls, recorded once and replayed: a CPU's counterpart of a CUDA graph.

Inductor's wrapper allocates buffers and makes views at every call, in Python. On inputs that stay
in place the same buffers serve every time, so only the kernels need calling.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from numpy import ndarray
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from harness.engine.dropout import bind_keyed_scale
from harness.kernels.fallback import CompileError, compiling
from harness.kernels.small_matmul import bind_bmm

_KERNEL = "cpp_"  # how the names of Inductor's own kernels begin

Graph = Callable[..., Sequence[Tensor]]
Call = Callable[[], Sequence[ndarray]]
"""A graph's outputs for what its inputs now hold. The next call may overwrite them."""


def bind(graph: Graph, inputs: Sequence[Tensor]) -> Call:
    return lambda: [x.numpy() for x in graph(*inputs)]


def record(graph: Graph, inputs: Sequence[Tensor]) -> Call:
    """`bind` for a graph that Inductor compiled, without its overhead. Overwrites `inputs`."""
    try:
        with compiling("Replaying Inductor's calls"):
            return _record(graph, inputs)
    except CompileError as error:
        error.note_fallback()
        return bind(graph, inputs)


def _record(graph: Graph, inputs: Sequence[Tensor]) -> Call:
    from torch._inductor.codecache import PyCodeCache

    recorder = _Recorder()
    with ExitStack() as patches:
        for names in map(vars, PyCodeCache.modules):
            kernels = {n: recorder.wrap(f) for n, f in names.items() if n.startswith(_KERNEL)}
            patches.enter_context(patch.dict(names, kernels))
        with recorder:
            outputs = graph(*inputs)
    calls, arrays = recorder.calls, [x.numpy() for x in outputs]

    def replay() -> Sequence[ndarray]:
        for call in calls:
            call()
        return arrays

    # Another version of torch may make calls that the recorder misses. Then the wrapper serves.
    generator = torch.Generator().manual_seed(0)
    for x in inputs:
        x.add_(torch.rand(x.shape, generator=generator) / 4 if x.is_floating_point() else 1)
    replay()
    pairs = zip(outputs, graph(*inputs), strict=True)
    return replay if all(_agree(*pair) for pair in pairs) else bind(graph, inputs)


def _agree(found: Tensor, expected: Tensor) -> bool:
    return bool((found - expected).norm() <= 1e-2 * expected.norm())


class _Recorder(TorchDispatchMode):
    """Notes calls to Inductor's kernels and, while it is active, to torch's operators."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Callable[[], object]] = []

    def wrap(self, kernel: Callable[..., None]) -> Callable[..., None]:
        def noted(*args: Any) -> None:
            self.calls.append(partial(kernel, *args))
            kernel(*args)

        return noted

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = partial(func, *args, **kwargs or {})
        results = call()
        if func is torch.ops.aten.bmm.out:
            self.calls.append(bind_bmm(*args, **kwargs))
        elif func is torch.ops.recharness.keyed_scale.default:
            self.calls.append(bind_keyed_scale(*args[:3], results))
        elif not func.is_view:
            self.calls.append(partial(_call_into, call, tree_leaves(results)))
        return results


def _call_into(call: Callable[[], Any], recorded: list[Any]) -> None:
    """An operator returns new tensors, but the calls after it read the recorded ones."""
    for old, new in zip(recorded, tree_leaves(call()), strict=True):
        if isinstance(old, Tensor):
            old.copy_(new)
