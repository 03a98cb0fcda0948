"""Runs benchmarks in turn, and prints their figures as Markdown.

Each has options of its own: see python -m benchmarks.NAME --help. The data sets come from
HARNESS_DATA_DIR.
"""

import argparse
import subprocess
import sys
from time import perf_counter

DEFAULT = {
    "startup": "--help, a rerun with nothing to do, and a second load of the data",
    "engine": "the engine beside plain loops, on one core and on two",
    "peers": "the engine beside LensKit and RecBole, which it installs",
    "peer_models": "sasrec, lightgcn, bpr and others beside four libraries, which it installs",
    "baselines": "the baselines that fit themselves beside irspack, which it installs",
    "cores": "a sweep on two cores and on one, and its share of evaluation",
    "phases": "where a whole run's time goes",
    "ranking": "a factor model's full test beside its bare matrix product",
    "loop": "sequence and graph models beside plain PyTorch",
    "gpu": "sweeps beside plain loops on a GPU; by default only where there is one",
}
BY_NAME = {
    "overhead": "what the harness adds to a fit",
    "kills": "a run that is killed at random moments",
    "shapes": "every model and command on Book-Crossing and on the shape of ML-20M",
    "scale": "time and memory against the size of a user's file",
    "forecast": "the time that --dry-run gives, beside three real runs",
    "workers": "a worker's memory over many fits",
    "collapse": "how often tower models and default search spaces collapse",
    "searches": "the baselines' searches beside the same candidates in irspack",
    "peer_study": "a whole tuned study beside the same candidates in RecBole",
    "recbole_quality": "multvae, gru4rec and bpr beside RecBole's, in quality",
    "report": "the report of a large run",
}


def _listing() -> str:
    return "\n".join(
        f"{title}:\n" + "".join(f"  {name:<17}{about}\n" for name, about in group.items())
        for title, group in (("by default", DEFAULT), ("only by name", BY_NAME))
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=_listing(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME")
    names = parser.parse_args().names
    for name in names:
        if name not in DEFAULT | BY_NAME:
            parser.error(f"unknown benchmark '{name}'. Choose from {', '.join(DEFAULT | BY_NAME)}.")

    import torch

    from benchmarks.machine import describe

    print(describe(), flush=True)
    failed = []
    for name in names or [n for n in DEFAULT if n != "gpu" or torch.cuda.is_available()]:
        began = perf_counter()
        # A process each, since they set their own threads, cores and allocator.
        code = f"from benchmarks.{name} import main; main()"
        if subprocess.run([sys.executable, "-c", code]).returncode:
            failed.append(name)
        print(f"[{name} took {perf_counter() - began:.0f} s]", file=sys.stderr)
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
