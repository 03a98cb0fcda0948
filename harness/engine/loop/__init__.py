"""The one loop that trains every `TorchModel`."""

from harness.engine.loop.looped import Looped

__all__ = ["Looped"]
