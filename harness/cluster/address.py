"""Decides between a Ray of our own and an existing cluster, and checks that before any work."""

import os
import socket
from pathlib import Path
from urllib.parse import urlsplit

from harness.errors import InputError


def choose_address(given: str | None) -> tuple[str | None, str]:
    """The cluster's address, or None for a local Ray, and where that came from."""
    address = given or os.environ.get("RAY_ADDRESS")
    origin = "--address" if given else "RAY_ADDRESS"
    if address in (None, "", "local"):
        return None, origin
    if address != "auto":
        try:
            parts = urlsplit(f"//{address}")
            valid = "://" not in str(address) and parts.hostname and parts.port
        except ValueError:
            valid = False
        if not valid:
            raise InputError(
                f"{origin} is {address}. Give the head node's HOST:PORT, or auto, and run this on "
                "a node of the cluster. From elsewhere, use `ray job submit`."
            )
    return address, origin


def check_reachable(address: str) -> None:
    """Ray itself would keep trying for many minutes."""
    if address != "auto":
        parts = urlsplit(f"//{address}")
        try:
            socket.create_connection((parts.hostname, parts.port or 0), timeout=5).close()
        except OSError as error:
            raise InputError(
                f"No Ray cluster answers at {address} ({error.strerror or error}). Check the "
                "address, or pass --address local to run on this machine."
            ) from None


def refuse_temporary_output(out: Path) -> None:
    """A job runs in a copy of its working folder, which Ray deletes."""
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ and "runtime_resources" in out.resolve().parts:
        raise InputError(
            f"The run folder {out} would be inside this Ray job's temporary folder, and be lost "
            "with it. Give --out an absolute path that lasts."
        )
