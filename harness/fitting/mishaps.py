"""Failures that come of the machine, and so must not count against a search's candidate."""

from harness.errors import FitError
from harness.fitting.outcomes import failure
from harness.planning.fits import Fit
from harness.store.result import FitResult


class Mishap(FitResult):
    """A lost worker, too little memory or time, or a node with other code."""


class OtherCodeError(FitError):
    """A worker's code for a model is not what the run began with."""


def mishap(fit: Fit, error: BaseException) -> Mishap:
    return Mishap(**vars(failure(fit, error)))
