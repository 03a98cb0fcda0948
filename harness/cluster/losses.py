"""Says in plain words why a trial ended before all its fits did."""

import re
import signal
from dataclasses import dataclass
from typing import Self

from harness.planning.own_models import own_code

_MEANINGS = {
    signal.SIGKILL: ", which the system sends when memory runs out",
    signal.SIGSEGV: ", a crash in compiled code",
}


@dataclass(frozen=True)
class Loss:
    cause: str
    stack: str = ""
    timed_out: bool = False  # then another try would end in the same way

    @classmethod
    def of_process(cls, status: int, stack: str, fit_minutes: float | None) -> Self:
        """`stack` is what the fitting process left: Python's fault report, or a traceback."""
        if stack.startswith("Timeout"):
            limit = f"resources.fit_minutes, which is {fit_minutes:g}"
            return cls(f"it ran for longer than {limit}{_own_line(stack)}", stack, True)
        if stack.startswith("Traceback"):
            return cls(f"its process failed on every try. {stack.splitlines()[-1]}", stack)
        if status >= 0:
            return cls(f"its process exited with status {status} on every try")
        name = next((s.name for s in signal.Signals if s == -status), f"signal {-status}")
        meaning = next((words for number, words in _MEANINGS.items() if number == -status), "")
        return cls(
            f"its process was ended on every try by {name}{meaning}{_own_line(stack)}", stack
        )

    @classmethod
    def of_worker(cls, report: str) -> Self:
        """`report` is Ray's, of a worker that it killed, that died, or that could not start."""
        lines = report.strip().splitlines()
        cause = next((line for line in lines if "low on memory" in line), lines[-1])
        cause = cause.partition(" If the p")[0][:400].rstrip(".")
        return cls(f"its worker was lost on every try. Ray says: {cause}", report)


def _own_line(stack: str) -> str:
    """The innermost line of the user's own code. A fault report lists the innermost first."""
    for file, line in re.findall(r'File "(.+)", line (\d+)', stack):
        for name in own_code():
            if file.endswith(f"/{name}"):
                return f" ({name}, line {line})"
    return ""
