"""Replays a function's GPU work as a CUDA graph, which saves launching each kernel from Python."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch

from harness.system.collector import collector_paused

# An optimiser that can be captured objects to the warm-up calls, which are not.
warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")


class Replay:
    """Each call does `function`'s work once. On a CPU, it simply calls it.

    On a GPU the first `warm_ups` calls run it, the next captures it, and from then on its Python
    code no longer runs. So its shapes must be fixed, it must not read a tensor's value or copy
    from the host, and its inputs and outputs must be tensors that stay in place. Any generators
    of its own go in `generators`.
    """

    def __init__(
        self,
        function: Callable[[], object],
        device: torch.device,
        generators: Sequence[torch.Generator] = (),
        warm_ups: int = 2,
    ) -> None:
        self._function, self._generators, self._warm_ups = function, generators, warm_ups
        self._graph: torch.cuda.CUDAGraph | None = None
        self._stream: torch.cuda.Stream | None = None
        if device.type == "cuda":
            # The default stream cannot capture. Any other is kept: a graph uses the cuBLAS
            # workspace of the stream that captured it, and a new stream may be another caller's.
            current = torch.cuda.current_stream(device)
            is_default = current == torch.cuda.default_stream(device)
            self._stream = torch.cuda.Stream(device) if is_default else current

    def __call__(self) -> None:
        if self._stream is None:
            self._function()
        elif self._warm_ups:
            self._warm_ups -= 1
            with _in_turn_on(self._stream):
                self._function()
        else:
            if self._graph is None:
                with _in_turn_on(self._stream):
                    self._graph = self._capture()
            self._graph.replay()

    def _capture(self) -> torch.cuda.CUDAGraph:
        """Unlike `torch.cuda.graph`, it neither waits for other streams nor binds other threads."""
        free, total = torch.cuda.mem_get_info()
        if free < total / 4:  # dead graphs' memory stays cached, and a capture cannot reclaim it
            torch.cuda.empty_cache()
        graph = torch.cuda.CUDAGraph()
        for generator in self._generators:
            graph.register_generator_state(generator)
        with collector_paused():  # collecting a dead graph would break the capture
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                self._function()
            finally:
                graph.capture_end()
        return graph


@contextmanager
def _in_turn_on(stream: torch.cuda.Stream) -> Iterator[None]:
    """Work on `stream`, after what the current stream holds and before what it gets next."""
    current = torch.cuda.current_stream(stream.device)
    stream.wait_stream(current)
    with torch.cuda.stream(stream):
        yield
    current.wait_stream(stream)
