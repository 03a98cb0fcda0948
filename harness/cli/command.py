"""What all commands share: messages on standard error, and exit statuses."""

import logging
import os
import signal
import sys
from collections.abc import Callable

from harness.errors import ClusterError, InputError
from harness.system.collector import skip_last_collection

OK, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


def run_command(body: Callable[[], int]) -> int:
    skip_last_collection()
    log = logging.getLogger("harness")
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    if os.environ.get("HARNESS_DEBUG"):
        log.setLevel(logging.DEBUG)
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return body()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except OSError as error:  # such as a full disk
        print(
            f"error: {error}. Finished fits are kept: mend that, and run it again.", file=sys.stderr
        )
        return FAILED
    except (InputError, ClusterError) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except KeyboardInterrupt:
        print("Interrupted. Finished fits are kept: run the same command again.", file=sys.stderr)
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, previous)
        log.removeHandler(handler)
