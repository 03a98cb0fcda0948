"""Errors whose message is meant for the user, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """The sweep, an option or a data set is at fault. The commands exit with status 2."""


class MissingDataError(InputError):
    """A data set is not there and could not be fetched."""


class FitError(Exception):
    """One fit cannot finish. It is recorded as failed, and the others go on."""


class ClusterError(Exception):
    """Ray did not start, or stopped before the work was done."""


def suggest(word: str, valid: Iterable[str]) -> str:
    """A sentence that gives the nearest valid spelling, or else all of them."""
    choices = sorted(valid)
    if nearest := get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none."
