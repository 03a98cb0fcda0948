"""Asks each node of a cluster what Ray does not know: its memory limit, and if its GPUs work."""

import os
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harness.system import allotment
from harness.system.cards import try_cards

_FIRST_SECONDS = 180


@ray.remote(num_cpus=0, max_calls=1)
def _inspect(offered: dict[str, float]) -> dict[str, Any]:
    # Ray can be set to hide the cards from a task that has asked for none.
    has_cards = offered.get("GPU") and os.environ.get("CUDA_VISIBLE_DEVICES") != ""
    cards = try_cards() if has_cards else []
    problems = [f"GPU {card.id}: {card.problem}" for card in cards if card.problem]
    # Ray names the type of a real card. A GPU that was only declared is left to its owner.
    if has_cards and not cards and any(k.startswith("accelerator_type") for k in offered):
        problems = ["its torch sees no GPU"]
    return {"memory": min(offered.get("memory", 0), allotment.memory()), "problems": problems}


class Survey:
    def __init__(self, inspect: bool) -> None:
        """This machine alone needs no inspection, since its Ray was started with the answers."""
        self.inspect = inspect
        self.asked: dict[str, Any] = {}
        self.answers: dict[str, dict[str, Any]] = {}

    def nodes(self) -> list[dict[str, Any]]:
        """The live nodes. The first call waits for them, and later ones count once they answer."""
        found = {
            node["NodeID"]: {"id": node["NodeID"], "address": node["NodeManagerAddress"]}
            | {"memory": 0, "problems": []}
            | node["Resources"]
            for node in sorted(ray.nodes(), key=lambda node: node["NodeID"])
            if node["Alive"]
        }
        patience = 0 if self.answers else _FIRST_SECONDS
        for key in found.keys() - self.answers.keys() - self.asked.keys():
            if self.inspect and found[key].get("CPU"):
                there = NodeAffinitySchedulingStrategy(key, soft=False)
                self.asked[key] = _inspect.options(scheduling_strategy=there).remote(found[key])
            else:
                self.answers[key] = {}
        ready, _ = ray.wait([*self.asked.values()], num_returns=len(self.asked), timeout=patience)
        for key in [key for key, answer in self.asked.items() if answer in ready]:
            self.answers[key] = {}
            with suppress(RayError):  # a trial there will fail too, and say why
                self.answers[key] = ray.get(self.asked.pop(key))
        return [node | self.answers[key] for key, node in found.items() if key in self.answers]
