"""Holds code to the rules of a second device, on a machine that has none.

A tensor "on the card" is a CPU tensor whose storage is marked, and that says it is on `cuda`. So
the code takes its branches for a GPU, and fails where it mixes devices or reads the card's memory
from the host. The arithmetic is the CPU's: this tells nothing of CUDA's kernels, streams or graphs.
"""

from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import pytest
import torch
from torch import Tensor
from torch._C import _functorch
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from harness.fitting import trial
from harness.kernels import aimf_fused
from harness.kernels.replay import Replay

CARD, HOST = torch.device("cuda", 0), torch.device("cpu")
_ANSWERS = {Tensor.device: CARD, Tensor.is_cuda: True, Tensor.is_cpu: False}
_READING = {"numpy", "__array__"}
_MOVING = {"to", "cpu", "cuda", "type_as"}
_ON_BOTH = {"device", "copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to"}
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
_RECURRENT = {"gru", "lstm"}  # a PackedSequence's sizes stay on the host


def _storage(x):
    while _functorch.is_functorch_wrapped_tensor(x):
        x = _functorch.get_unwrapped(x)
    return (x if x.layout == torch.strided else x.detach()._values()).untyped_storage()


def _on_card(x):
    return isinstance(x, Tensor) and hasattr(_storage(x), "on_card")


def _put_on_card(tree):
    for x in tree_leaves(tree):
        if isinstance(x, Tensor):
            _storage(x).on_card = True
    return tree


def _is_device(value):
    named = isinstance(value, str) and value.partition(":")[0] in ("cpu", "cuda")
    return named or isinstance(value, torch.device)


def _names_card(value):
    return _is_device(value) and str(value).startswith("cuda")


class _Generator(torch.Generator):
    device = HOST

    def __new__(cls, device=HOST):
        return super().__new__(cls)

    def __init__(self, device=HOST):
        self.device = CARD if _names_card(device) else HOST


class _Rules(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "__get__" and func.__self__ in _ANSWERS and _on_card(args[0]):
            return _ANSWERS[func.__self__]
        if name in _ON_BOTH:
            return func(*args, **kwargs)
        if name in _READING and _on_card(args[0]) and not kwargs.get("force"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        leaves = tree_leaves((args, kwargs))
        inputs = [x for x in leaves if isinstance(x, Tensor)]
        places = [x for x in leaves if _is_device(x)]
        if name in _MOVING:
            places += {"cpu": [HOST], "cuda": [CARD]}.get(name, [])
            on_card = _names_card(places[0]) if places else _on_card(inputs[-1])
            func = func if name not in ("cpu", "cuda") else Tensor.to
        else:
            on_card = _names_card(places[0]) if places else any(map(_on_card, inputs))
            if not isinstance(func, torch._ops.OpOverload):  # a trace was checked as it was made
                self._check(name, args, kwargs, on_card, copies=bool(places))
        args, kwargs = tree_map(lambda x: HOST if _names_card(x) else x, (args, kwargs))
        found = func(*args, **kwargs)
        if (places or name in _MOVING) and isinstance(found, Tensor):
            crossed = inputs and _on_card(inputs[0]) != on_card
            found = found.clone() if crossed or name in ("as_tensor", "asarray") else found
        return _put_on_card(found) if on_card else found

    @staticmethod
    def _check(name, args, kwargs, on_card, copies):
        if (generator := kwargs.get("generator")) and _names_card(generator.device) != on_card:
            raise RuntimeError(f"{name} got a generator of another device")
        if copies or not on_card:
            return
        written = name in _INDEXING or name.startswith("__i") or name.rstrip("_") == name[:-1]
        checked = args[:1] + args[2:] if name in _INDEXING | _RECURRENT else args
        strays = [
            x for x in tree_leaves((checked, kwargs)) if isinstance(x, Tensor) and not _on_card(x)
        ]
        if any(x.ndim or (written and x is args[0]) for x in strays):
            raise RuntimeError(f"{name} expected all tensors to be on the same device")


@contextmanager
def simulated_card():
    """Inside, a trial finds a GPU that has no Triton. Each replayed step runs from Python."""
    backward = BackwardCFunction.apply

    def checked_backward(ctx, *gradients):
        """Autograd's engine runs outside the mode. Only the card is trained on here."""
        _put_on_card(gradients)
        with _Rules():
            return backward(ctx, *gradients)

    stream = Mock()
    cuda = {
        "Stream": lambda *_: stream,
        "current_stream": lambda *_: stream,
        "default_stream": lambda *_: None,
        "stream": lambda _: nullcontext(),
        "synchronize": lambda *_: None,
        "mem_get_info": lambda: (1e12, 1e12),
        "get_device_name": lambda: "a simulated card",
        "get_device_capability": lambda: (9, 0),
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, stand_in in cuda.items():
            patch.setattr(torch.cuda, name, stand_in)
        patch.setattr(torch, "Generator", _Generator)
        patch.setattr(BackwardCFunction, "apply", checked_backward)
        patch.setattr(trial, "has_usable_card", lambda: True)
        patch.setattr(aimf_fused, "_has_triton", lambda: False)
        patch.setattr(Replay, "__call__", lambda replay: replay._function())
        with _Rules():
            yield
