"""The process in which a worker's trials run: `python -m harness.cluster.fitter`.

It is apart from Ray's own, so that a model that exits, crashes or hangs takes down no more than
this, and `worker.py` can say how it ended. Its last stack goes to a file that the worker reads.
"""

import ctypes
import faulthandler
import json
import os
import pickle
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any, TextIO

from harness.cluster.sharing import Unpacked
from harness.system.collector import collector_paused

_PR_SET_PDEATHSIG = 1


def serve(worker: Connection, data: int, last_words: TextIO, place: dict[str, Any]) -> None:
    """Answer each trial with its events, and then with an empty message."""
    with collector_paused():
        from harness.fitting.trial import run_trial
        from harness.store.result import FitResult

    def send(event: Any) -> None:
        worker.send_bytes(pickle.dumps(event))

    def restart_clock() -> None:
        if seconds:  # a thread in C, which also ends a model that holds Python's lock
            faulthandler.dump_traceback_later(seconds, file=last_words, exit=True)

    datasets = Unpacked(data)
    while True:
        trial, seconds = pickle.loads(worker.recv_bytes())
        restart_clock()
        for event in run_trial(trial, datasets, send):
            if isinstance(event, FitResult):
                event.values.update(place)
                restart_clock()
            send(event)
        faulthandler.cancel_dump_traceback_later()
        worker.send_bytes(b"")


def main(pipe: str, data: str, report: str, place: str) -> None:
    if sys.platform == "linux":  # end with the worker, even in the middle of an epoch
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    with os.fdopen(int(report), "w") as last_words:
        faulthandler.enable(last_words)
        try:
            serve(Connection(int(pipe)), int(data), last_words, json.loads(place))
        except BaseException:
            traceback.print_exc(file=last_words)
            raise


if __name__ == "__main__":
    main(*sys.argv[1:])
