"""The nodes that a run can count on, as they come and go, and what a trial asks of them."""

import logging
from collections.abc import Sequence
from math import ceil, log2
from time import monotonic
from typing import Any

from harness.planning.trials import Node, Trial

log = logging.getLogger("harness")
GPU_PATIENCE_SECONDS = 600
_USUAL_BYTES = 2e9


class Membership:
    """`wanted_gpus` is what the sweep asks of a cluster, which may not have them yet."""

    def __init__(self, wanted_gpus: int = 0, announce: bool = False) -> None:
        self.wanted_gpus, self.announce = wanted_gpus, announce
        self.nodes: list[Node] = []
        self.unusable: set[str] = set()  # the ids of nodes whose GPUs do not work
        self.awaited = 0  # GPUs
        self._short_since: float | None = None

    def update(self, reports: Sequence[dict[str, Any]]) -> None:
        """`reports` are the survey's."""
        for report in reports:
            if report["problems"] and report["id"] not in self.unusable:
                self.unusable.add(report["id"])
                log.warning(
                    "The GPUs of the node %s are left out. %s.",
                    report["address"],
                    "; ".join(report["problems"]),
                )
        nodes = [
            Node(int(r.get("CPU", 0)), 0 if r["problems"] else int(r.get("GPU", 0)), r["memory"])
            for r in reports
        ]
        cores, gpus = sum(node.cores for node in nodes), sum(node.gpus for node in nodes)
        if self.announce and nodes != self.nodes:
            waiting = "" if cores else " Waiting for a node with cores to join."
            log.info(
                "The cluster has %d nodes, %d cores and %d GPUs.%s",
                len(nodes),
                cores,
                gpus,
                waiting,
            )
        self.nodes = nodes
        self._await(max(0, self.wanted_gpus - gpus))

    def _await(self, missing: int) -> None:
        if not missing:
            self._short_since = None
        elif self._short_since is None:
            self._short_since = monotonic()
            log.warning(
                "resources.gpus is %d, and the cluster lacks %d. Waiting up to %d minutes.",
                *(self.wanted_gpus, missing, GPU_PATIENCE_SECONDS // 60),
            )
        elif monotonic() - self._short_since > GPU_PATIENCE_SECONDS:
            if self.awaited:
                log.warning("The missing GPUs have not come. Going on without them.")
            missing = 0
        self.awaited = missing

    @property
    def expected(self) -> list[Node]:
        """With the awaited GPUs, because trials that wait for them are what an autoscaler sees."""
        return self.nodes + [Node(1, 1)] * self.awaited

    def request(self, trial: Trial) -> dict[str, Any]:
        gpus = int(trial.device == "cuda")
        # Tune reuses a worker only for the same request, and a new one takes seconds. So small
        # trials all ask for one amount, which every core can have, and others for a power of two.
        memory = min([_USUAL_BYTES, *(node.memory / node.cores for node in self._able(0))])
        if trial.host_bytes > memory:
            memory = 2 ** ceil(log2(trial.host_bytes / 1e9)) * 1e9
        # No more than a node has, since such a request would wait for ever.
        memory = min(memory, max((node.memory for node in self._able(gpus)), default=memory))
        avoid = sorted(self.unusable) if gpus else []
        return {"bundle": {"CPU": 1, "GPU": gpus, "memory": int(memory)}, "avoid": avoid}

    def strands(self, request: dict[str, Any]) -> bool:
        """Whether no node can meet this request any more, so that it should be planned anew."""
        bundle = request["bundle"]
        if able := self._able(bundle["GPU"]):
            return all(node.memory < bundle["memory"] for node in able)
        return bool(bundle["GPU"] and not self.awaited)

    def _able(self, gpus: int) -> list[Node]:
        return [node for node in self.nodes if node.cores and node.gpus >= gpus]
