"""One fit, as the trainer sees it."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.contract import MiniBatchParams, Validate
from harness.data.schema import Interactions
from harness.engine.collapse import Watch
from harness.engine.trained import Trained
from harness.errors import FitError
from harness.protocol.stopping import Stopper
from harness.protocol.streams import Streams

MOST_RESTARTS = 3


def weights_seed(streams: Streams, restarts: int = 0) -> int:
    """It depends on the fit alone, and never on its cohort."""
    return streams.key(f"weights {restarts}" if restarts else "weights")


@dataclass(eq=False)
class Job:
    """The engine sees no test data: only these rows, and a validation score to raise."""

    params: MiniBatchParams
    streams: Streams
    train: Interactions
    validate: Validate
    refit_on: Interactions | None
    floor: Sequence[float] = ()
    watch: Watch | None = None
    unseen_items_exist: bool = True

    # Filled in by training.
    trained: Trained | None = None
    error: FitError | None = None
    restarts: int = 0
    rows: int = 0
    lost_rows: int = 0  # those of the attempts that collapsed
    compile_seconds: float = 0.0
    train_seconds: float = 0.0
    validation_seconds: float = 0.0

    def __post_init__(self) -> None:
        self.select_afresh()

    def select_afresh(self) -> None:
        self.stopper = Stopper(self.params.epochs, self.params.patience, self.floor)

    @property
    def seed(self) -> int:
        return weights_seed(self.streams, self.restarts)

    def restart(self, cause: str, rows: int) -> None:
        """Give up an attempt that took `rows` rows. Raises if it was the last."""
        if self.restarts == MOST_RESTARTS:
            raise FitError(
                f"training collapsed from each of {MOST_RESTARTS + 1} sets of initial weights: "
                f"{cause}. The usual causes are too high an l2, and an lr that is far off"
            )
        self.restarts += 1
        self.lost_rows += rows

    @property
    def fewest_rows(self) -> int:
        """What `rows` will reach at least, unless it fails or is pruned."""
        refit = 0 if self.refit_on is None else self.stopper.best_step * len(self.refit_on)
        interactions = self.stopper.last_step * len(self.train) + refit
        return self.lost_rows + interactions * self.params.rows_per_interaction
