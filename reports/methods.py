"""The methods section: what was done, in words fit to quote."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from math import inf
from pathlib import Path

import yaml

from harness.metrics import GROUPS
from harness.reports.comparison import Comparison
from harness.reports.document import Text
from harness.reports.protocol_text import protocol_text
from harness.reports.results import Results, Setting, coverage_metric
from harness.reports.searches import OWN_CHOICE, starting_title
from harness.reports.statistics import DRAWS, Bootstrap, CorrectedT
from harness.reports.wording import (
    counted,
    dimension_title,
    listed,
    params_title,
    value_title,
)
from harness.store.manifest import Manifest

SHARED_SEARCH = (
    "Each model was searched once, on the first repeat's validation data, and all repeats use that "
    "choice. Those data can hold other repeats' test rows, so tuned scores may be optimistic, and "
    "the intervals leave out how the choice would vary. A search in each repeat has neither fault."
)
_COUNTS = ("known_rows", "test_rows", "test_users", "cold_rows")
_METHODS = {
    Bootstrap: (
        f"intervals and tests come from a bootstrap over users ({DRAWS:,} draws, the same for all "
        "models) and repeats, with Student's t on its standard error and Satterthwaite's degrees "
        "of freedom."
    ),
    CorrectedT: (
        "intervals and tests come from Nadeau and Bengio's corrected t-test, which widens the "
        "variance of a mean of J repeats from s² / J to (1 / J + test rows / training rows) × s², "
        "because the repeats' training sets overlap."
    ),
}


def methods_section(
    manifest: Manifest, found: Sequence[Results], comparisons: Sequence[Comparison]
) -> Iterator[Text]:
    yield Text("Methods", kind="section")
    for results in found:
        yield Text(" ".join(_data(results)), f"Data: {results.dataset.name}.")
    protocols: dict[str, list[str]] = {}
    for results in found:
        text = protocol_text(results, manifest.format_version)
        protocols.setdefault(text, []).append(results.dataset.name)
    for text, names in protocols.items():
        yield Text(text, f"Protocol on {listed(names)}." if len(protocols) > 1 else "Protocol.")
    yield Text(" ".join(_design(manifest, found)), "Design.")
    if search := " ".join(_search(manifest, found)):
        yield Text(search, "Search.")
    if comparisons:
        yield Text(" ".join(_statistics(comparisons)), "Statistics.")
    yield from _models(manifest, found)
    yield Text(" ".join(_environment(manifest, found)), "Software and hardware.")
    kept = "The run folder keeps the whole sweep as a YAML file, which can be run as it is. "
    yield Text(f"{kept * (manifest.format_version > 1)}The run's command was:", "To reproduce.")
    yield Text(command(manifest), kind="code")


def _data(results: Results) -> Iterator[str]:
    data, fits = results.dataset, results.finished
    noun = "ratings" if data.protocol.task == "rating" else "interactions"
    yield f"{data.credit.rstrip('.')}."
    yield (
        f"There are {data.users:,} users, {data.items:,} items and {data.interactions:,} {noun} "
        f"(fingerprint {data.fingerprint})."
    )
    if fits:
        known, rows, users, cold = map(results.split_mean, _COUNTS)
        yield (
            f"On average, a repeat has {known:,.0f} rows for training and validation, and tests "
            f"{rows:,.0f} rows of {users:,.0f} users."
        )
        if cold > 0:
            yield (
                f"Of those rows, {cold:,.1f} have a user or an item unseen in training. They are "
                "scored like the rest."
            )
    yield from (f"Note: {note}." for note in data.notes)


def _design(manifest: Manifest, found: Sequence[Results]) -> Iterator[str]:
    sweep = manifest.sweep
    yield (
        f"The sweep has {counted(sweep.repeats, 'repeat')}, with seed {sweep.seed}. The seed and "
        "the repeat's number key every random stream. Within a repeat, all models get the same "
        "training, validation and test data."
    )
    if any(fit.values.get("restarts") for results in found for fit in results.finished):
        yield (
            "A fit whose validation score showed that it had not learned was restarted from new "
            "initial weights, and would have counted as failed had that kept happening."
        )
    if sweep.grid:
        grid = "; ".join(params_title({name: values}) for name, values in sweep.grid.items())
        yield (
            f"The grid is: {grid}. A tuned model takes, in each repeat, the setting that is best "
            "on that repeat's validation data."
        )


def _search(manifest: Manifest, found: Sequence[Results]) -> Iterator[str]:
    if not (search := manifest.search):
        return
    yield (
        f"Each search has {counted(search.trials, 'candidate')}: the starting setting, and then "
        f"proposals by Optuna's TPE sampler, in batches of {search.batch}. Candidates are scored "
        "on validation data only, and the best is then trained and tested like any other setting."
    )
    if search.prune:
        yield (
            "A candidate that is validated as it trains is pruned if, after a warm-up, its best "
            "score is worse than the earlier batches' median at the same point, and worse than "
            "each of their best three was."
        )
    yield SHARED_SEARCH if search.scope == "shared" else "Each repeat has a search of its own."
    searched = {setting.model for setting in manifest.settings if setting.space}
    if others := dict.fromkeys(s.model for s in manifest.settings if s.model not in searched):
        yield f"Not searched: {listed(others)}."
    if favoured := dict.fromkeys(
        setting.record.model
        for results in found
        for setting in results.settings
        if any(starting_title(setting, name) == OWN_CHOICE for name in setting.record.space)
    ):
        yield (
            f"The first candidate of {listed(favoured)} chose among several values itself, so "
            "that search had a larger budget than the others."
        )


def _value(setting: Setting, name: str) -> str:
    record = setting.record
    if name in record.space:
        start = starting_title(setting, name)
        return (
            f"searched over {dimension_title(record.space[name])}"
            + f" starting at {start}" * bool(start)
        )
    if any(name in fit.own_choice for fit in setting.fits.values()):
        return "chosen on validation data"
    return value_title(record.params.get(name))


def _statistics(comparisons: Sequence[Comparison]) -> Iterator[str]:
    yield "Models are compared in pairs, on the repeats that all of them finished."
    for kind, text in _METHODS.items():
        if names := [c.dataset.name for c in comparisons if isinstance(c.method, kind)]:
            yield f"On {listed(names)}, {text}"
    if any(c.score(model, coverage_metric(c.protocol)) for c in comparisons for model in c.scored):
        yield (
            "A metric of all users' lists together, such as coverage, has no value for one user. "
            f"Its units are the jackknife's pseudo-values of {GROUPS} groups of users instead."
        )
    yield "Intervals are at 95% and are not adjusted. Tests are two-sided at 5%."
    families: dict[str, list[str]] = {}
    for comparison in comparisons:
        family = "all pairs of models on the selection metric"
        if comparison.focus:
            metrics = listed(metric.title for metric in comparison.main_metrics)
            family = (
                f"the comparisons of {comparison.focus.model} with each other model on {metrics}"
            )
        families.setdefault(family, []).append(comparison.dataset.name)
    for family, names in families.items():
        where = f"On {listed(names)}" if len(families) > 1 else "On each data set"
        yield f"{where}, Holm's adjustment is over {family}."


def _models(manifest: Manifest, found: Sequence[Results]) -> Iterator[Text]:
    rebuilt = dict.fromkeys(s.model for s in manifest.settings if s.reconstruction)
    text = "The parameters were as follows."
    if rebuilt:
        being = "are reconstructions" if len(rebuilt) > 1 else "is a reconstruction"
        text = (
            f"{listed(rebuilt)} {being}, built without the full paper or its authors' code, and "
            f"may differ from the original. {text}"
        )
    settings = [setting for results in found for setting in results.settings]
    if outside := {s.record.model: s for s in settings for f in s.fits.values() if f.from_outside}:
        text = f"For {listed(outside)}, another tool's lists were scored on the same splits. {text}"
    yield Text(text, "Models.")
    described: dict[str, dict[str, list[str]]] = {}
    for results in found:
        for label, group in groupby(results.settings, lambda setting: setting.record.model):
            settings = list(group)
            first = settings[0].record
            name = f" ({Path(first.model_name).name})" * (first.model_name != label)
            params = params_title(
                {
                    key: " or ".join(dict.fromkeys(_value(setting, key) for setting in settings))
                    for key in first.params
                }
            )
            variants = described.setdefault(label + name, {})
            variants.setdefault(params or "none", []).append(results.dataset.name)
    for model, variants in described.items():
        for params, names in variants.items():
            where = f" on {listed(names)}" * (len(variants) > 1)
            yield Text(f"{params}.", f"{model}{where}:", "item")


def _environment(manifest: Manifest, found: Sequence[Results]) -> Iterator[str]:
    """From the fits' own records, since a run may have been resumed on another machine."""
    machine = manifest.provenance
    fits = [fit.values for results in found for fit in results.finished if not fit.from_outside]
    versions: dict[str, set[str]] = {}
    for used in [json.loads(fit["recipe"])["versions"] for fit in fits] or [machine["versions"]]:
        for name, version in used.items():
            versions.setdefault(name, set()).add(version)
    yield f"{listed(name + ' ' + '/'.join(sorted(seen)) for name, seen in versions.items())}."
    yield (
        f"The run was last started at {machine['started']}, on {machine['system']} with "
        f"{counted(machine['cores'] or 1, 'core')} ({machine['processor']})."
    )
    if hardware := Counter(fit["hardware"] for fit in fits):
        where = (f"{name} ({counted(count, 'fit')})" for name, count in hardware.items())
        yield f"Training ran on {listed(where)}."


def command(manifest: Manifest) -> str:
    invocation = manifest.provenance["invocation"]
    words = ["python", "-m", "harness.run", invocation["sweep"]]
    for key, value in invocation["set"].items():
        # As the one item of a list, so that a bare value gets no end-of-document mark.
        listing = yaml.safe_dump(
            [value], default_flow_style=True, width=inf, allow_unicode=True, sort_keys=False
        )
        words += ["--set", f"{key}={listing.strip()[1:-1]}"]
    return shlex.join(words + [f"--{key}" for key in ("demo", "debug") if invocation.get(key)])
