"""What `python -m harness.run` prints before and after the work."""

from pathlib import Path

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Column, Table

from harness.store.manifest import Manifest

_SHOWN_ERRORS = 5


def print_datasets(manifest: Manifest) -> None:
    for data in manifest.datasets:
        sizes = f"{data.users:,} users, {data.items:,} items, {data.interactions:,} interactions"
        print(f"{data.name}: {sizes}; {data.protocol.task}, split: {data.protocol.split}")
        print("".join(f"  Note: {note}.\n" for note in data.notes), end="", flush=True)


def print_plan(manifest: Manifest, fits: pd.DataFrame, out: Path) -> None:
    pending = set(fits["fit_id"][fits["status"] == "pending"])
    for setting in manifest.settings:
        count = len(pending.intersection(setting.fit_ids))
        print(
            f"\n{setting.model} on {setting.dataset}: {count} of {len(setting.fit_ids)} fits to do"
        )
        print("  " + (" ".join(f"{k}={v}" for k, v in setting.params.items()) or "no parameters"))
        if setting.space and (search := manifest.search):
            budget = f"{len(setting.search_ids)} × {search.trials} candidates"
            print(f"  {budget} over " + ", ".join(f"{k} {v}" for k, v in setting.space.items()))
    print(f"\n{len(pending):,} of {fits['fit_id'].nunique():,} fits to do, into {out}")


def print_results(manifest: Manifest, results: pd.DataFrame) -> None:
    """The mean of each metric, over the repeats that a setting finished."""
    console = Console(markup=False, emoji=False, highlight=False)
    ok = results[results["status"] == "ok"].drop_duplicates("fit_id").set_index("fit_id")
    swept = list(manifest.sweep.grid)
    for data in manifest.datasets:
        metrics = data.protocol.columns
        numbers = [Column(name, justify="right") for name in (*swept, "fits", *metrics)]
        table = Table("model", *numbers, title=f"Means on {data.name}", box=box.SIMPLE_HEAD)
        for setting in (s for s in manifest.settings if s.dataset == data.name):
            fits = ok.loc[ok.index.intersection(setting.fit_ids), metrics]
            point = [str(setting.params.get(name, "")) for name in swept]
            means = [f"{mean:.4f}" if len(fits) else "" for mean in fits.mean()]
            table.add_row(setting.model, *point, str(len(fits)), *means)
        # Wider than the screen if need be, since rich would cut the numbers short.
        console.width = console.measure(table, options=console.options.update_width(10_000)).maximum
        console.print(table)

    if capped := int(ok["hit_epoch_cap"].sum()):
        print(f"{capped:,} fits were still improving at their limit of epochs.")
    if "gpu" in ok and (idle := int((ok["gpu"].notna() & (ok["device"] == "cpu")).sum())):
        print(f"{idle:,} fits ran on a CPU, because their node's torch could not use its GPU.")
    for status in ("skipped", "failed"):
        counts = results[results["status"] == status].value_counts(["model", "dataset", "error"])
        for row in counts.reset_index().head(_SHOWN_ERRORS).itertuples():
            print(f"{row.count} {status}, {row.model} on {row.dataset}: {row.error}")
        if len(counts) > _SHOWN_ERRORS:
            print(f"More {status} fits are in the results' error column.")
