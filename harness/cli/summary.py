"""What `python -m harness.run` prints before and after the work."""

from pathlib import Path

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Column, Table

from harness.cli.progress import spell_duration
from harness.running.outlook import Outlook
from harness.store.folder import RunFolder
from harness.store.manifest import DatasetRecord, Manifest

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


def print_outlook(outlook: Outlook) -> None:
    if not outlook.shares:
        return
    numbers = ("fits", "candidates", "work", "evaluation", "memory a fit")
    table = Table("model", "data set", *_right(*numbers), box=box.SIMPLE_HEAD)
    for share in outlook.shares:
        table.add_row(
            share.model,
            share.dataset,
            f"{share.fits:,}",
            f"{share.candidates:,}" if share.candidates else "",
            f"{spell_duration(share.seconds)} of a {'GPU' if share.device == 'cuda' else 'core'}",
            f"{share.evaluation_seconds / share.seconds:.0%}",
            f"{share.bytes / 1e9:,.1f} GB",
        )
    _print_table(table)
    if machine := outlook.machine:
        where = f"this machine (cores: {machine.cores}, GPUs: {machine.gpus})"
    else:
        where = "one core, to be divided among the cluster's"
    print(f"Expected time: about {spell_duration(outlook.seconds)} on {where}.")
    print("That takes early stopping to end about halfway to the limit of epochs.")
    for line in outlook.advice():
        print(line)


def print_results(manifest: Manifest, results: pd.DataFrame, folder: RunFolder) -> None:
    """The mean of each metric, over the repeats that a setting finished."""
    ok = results[results["status"] == "ok"].drop_duplicates(["dataset", "fit_id"])
    for data in manifest.datasets:
        _print_means(manifest, data, ok[ok["dataset"] == data.name].set_index("fit_id"))
    if manifest.sweep.published:
        from harness.reports.tolerances import published_verdicts

        for line in published_verdicts(folder):
            print(line)

    ok = ok.drop_duplicates("fit_id")
    if capped := int(ok["still_improving"].sum()):
        print(f"Fits that were still improving at their limit of epochs: {capped:,}.")
    if "restarts" in ok and (restarted := int((ok["restarts"] > 0).sum())):
        print(f"Fits that collapsed and were restarted from new initial weights: {restarted:,}.")
    for sentence in ok["fallback"].dropna().unique() if "fallback" in ok else ():
        print(sentence)
    if "gpu" in ok and (idle := int((ok["gpu"].notna() & (ok["device"] == "cpu")).sum())):
        print(f"Fits that ran on a CPU, because their node could not use its GPU: {idle:,}.")
    for status in ("skipped", "failed"):
        groups = results[results["status"] == status].groupby(["model", "dataset", "error"])
        for _, fits in sorted(groups, key=lambda group: -len(group[1]))[:_SHOWN_ERRORS]:
            first = fits.iloc[0]
            print(f"{len(fits)} {status}, {first['model']} on {first['dataset']}: {first['error']}")
            if (path := folder.traceback_path(first["fit_id"])).exists():
                print(f"  Full traceback: {path}")
        if groups.ngroups > _SHOWN_ERRORS:
            print(f"More {status} fits are in the results' error column.")


def _print_means(manifest: Manifest, data: DatasetRecord, ok: pd.DataFrame) -> None:
    """The kind of metric that was selected on comes first."""
    protocol, swept = data.protocol, list(manifest.sweep.grid)
    metrics = protocol.columns
    sampled = [name for name in metrics if protocol.negatives and not protocol.find(name).full]
    titles = [f"sampled\n{name}" if name in sampled else name for name in metrics]
    table = Table("model", *_right(*swept, "fits", *titles), box=box.SIMPLE_HEAD)
    for setting in (s for s in manifest.settings if s.dataset == data.name):
        fits = ok.loc[ok.index.intersection(setting.fit_ids), metrics]
        point = [str(setting.params.get(name, "")) for name in swept]
        means = ["" if pd.isna(mean) else f"{mean:.4f}" for mean in fits.mean()]
        table.add_row(setting.model, *point, str(len(fits)), *means)
    users = f", over {ok['test_users'].max():,} test users" if len(ok) else ""
    selected = f" Models were selected on {protocol.select}."
    print(f"\nMeans on {data.name}{users}.{selected * bool(ok[f'val_{protocol.select}'].count())}")
    if sampled:
        print(f"Sampled metrics rank among {protocol.negatives:,} negatives, not all the items.")
    _print_table(table)


def _print_table(table: Table) -> None:
    """Wider than the screen if need be, since rich would cut the numbers short."""
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.measure(table, options=console.options.update_width(10_000)).maximum
    console.print(table)


def _right(*titles: str) -> list[Column]:
    return [Column(title, justify="right") for title in titles]
