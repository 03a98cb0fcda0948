"""The methods section: what was done, in words fit to quote."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from math import inf

import numpy as np
import yaml

from harness.config.protocol import Protocol
from harness.reports.comparison import Comparison
from harness.reports.document import Text
from harness.reports.evidence import Evidence
from harness.reports.statistics import DRAWS, Bootstrap, CorrectedT
from harness.reports.wording import (
    counted,
    dimension_title,
    listed,
    metric_title,
    params_title,
    value_title,
)
from harness.store.manifest import Manifest, SettingRecord

_IN_TIME = (
    "One cut in time holds out the later rows for testing, and a second holds out the latest tenth "
    "of the rest for validation. Rows of equal time stay together, and every repeat has the same "
    "rows. A repeated pair counts as its first row."
)
SHARED_SEARCH = (
    "Each model was searched once, on the first repeat's validation data, and all repeats use that "
    "choice. Those data can hold other repeats' test rows, so tuned scores may be optimistic, and "
    "the intervals leave out how the choice would vary. A search in each repeat has neither fault."
)
_SPLITS = {
    ("ranking", "temporal"): f"{_IN_TIME} Only users with rows before a cut are scored after it.",
    ("rating", "temporal"): _IN_TIME,
    ("ranking", "latest"): (
        "Each user's latest item is held out for testing, and the latest of the rest for "
        "validation. Ties in time are broken at random in each repeat."
    ),
    ("ranking", "random"): (
        "In each repeat, one item per user is drawn at random for testing, and another for "
        "validation."
    ),
    ("ranking", "given"): (
        "The test set is given, and is the same in every repeat. One training item per user is "
        "held out for validation: the latest where the data have times, and else one at random."
    ),
    ("rating", "random"): (
        "In each repeat, a random 20% of the ratings are held out for testing, and a tenth of the "
        "rest for validation."
    ),
    ("rating", "given"): (
        "The test set is given, and is the same in every repeat. A random tenth of the training "
        "ratings is held out for validation."
    ),
}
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
    manifest: Manifest, found: Sequence[Evidence], comparisons: Sequence[Comparison]
) -> Iterator[Text]:
    yield Text("Methods", kind="section")
    for evidence in found:
        yield Text(" ".join(_data(evidence)), f"Data: {evidence.dataset.name}.")
    protocols: dict[str, list[str]] = {}
    for data in manifest.datasets:
        protocols.setdefault(" ".join(_protocol(data.protocol)), []).append(data.name)
    for text, names in protocols.items():
        yield Text(text, f"Protocol on {listed(names)}." if len(protocols) > 1 else "Protocol.")
    yield Text(" ".join(_design(manifest)), "Design.")
    if search := " ".join(_search(manifest)):
        yield Text(search, "Search.")
    if comparisons:
        yield Text(" ".join(_statistics(comparisons)), "Statistics.")
    yield from _models(manifest, found)
    yield Text(" ".join(_environment(manifest, found)), "Software and hardware.")
    yield Text("The run's manifest.json holds the whole sweep. The command was:", "To reproduce.")
    yield Text(command(manifest), kind="code")


def _data(evidence: Evidence) -> Iterator[str]:
    data, fits = evidence.dataset, evidence.finished
    rows = "ratings" if data.protocol.task == "rating" else "interactions"
    yield f"{data.credit.rstrip('.')}."
    yield (
        f"There are {data.users:,} users, {data.items:,} items and {data.interactions:,} {rows} "
        f"(fingerprint {data.fingerprint})."
    )
    if fits:
        first = fits[0].values
        yield (
            f"A repeat has {first['known_rows']:,} rows for training and validation, and "
            f"{first['test_rows']:,} for testing."
        )
    if data.protocol.task == "rating" and fits:
        repeats = {n: fit for setting in evidence.settings for n, fit in setting.fits.items()}
        cold = [fit.values["cold_rows"] for fit in repeats.values()]
        yield (
            f"On average, {np.mean(cold):,.1f} test rows have a user or an item unseen in "
            "training. They are scored like the rest."
        )
    yield from (f"Note: {note}." for note in data.notes)


def _protocol(protocol: Protocol) -> Iterator[str]:
    yield _SPLITS.get((protocol.task, str(protocol.split)), f"The split is {protocol.split}.")
    if protocol.task == "ranking" and protocol.split in ("temporal", "given"):
        given = ", unless the data set gives its own" * (protocol.split == "given")
        yield (
            "Every interaction is a positive. A user's n test items are ranked in one list with "
            f"{protocol.candidates} sampled items that the user never touched{given}."
        )
        if protocol.full:
            yield "Full metrics rank them among all the items that the user was not trained on."
        yield (
            "An equal score counts against a held-out item. HR@k is the number of test items of "
            "rank r ≤ k, divided by min(n, k). NDCG@k is their sum of 1 / log2(r + 1), divided by "
            "that sum for the ranks 1 to min(n, k). Both are averaged over users."
        )
    elif protocol.task == "ranking":
        yield (
            "Every interaction is a positive. The test item is ranked among "
            f"{protocol.candidates} sampled items that the user never touched."
        )
        if protocol.full:
            yield "Full metrics rank it among all the items that the user was not trained on."
        yield (
            "An equal score counts against the held-out item. For its rank r, HR@k is 1 and "
            "NDCG@k is 1 / log2(r + 1) if r ≤ k, and both are 0 otherwise. They are averaged over "
            "users."
        )
    else:
        yield (
            "Predictions are clipped to the range of the training ratings. RMSE and MAE are "
            "pooled over test rows, in the data's own units."
        )
    yield (
        f"Epochs and any other choices are made by {metric_title(protocol.select)} on each "
        "repeat's own validation data, never on test data."
    )
    if protocol.refit:
        yield "The model is then trained again, on training and validation data together."
    else:
        yield "The chosen model is tested without being trained again."
    yield "A model with nothing to select is trained once, on both kinds of data."


def _design(manifest: Manifest) -> Iterator[str]:
    sweep = manifest.sweep
    yield (
        f"The sweep has {counted(sweep.repeats, 'repeat')}, with seed {sweep.seed}. The seed and "
        "the repeat's number key every random stream. Within a repeat, all models get the same "
        "training, validation and test data."
    )
    if sweep.grid:
        grid = "; ".join(params_title({name: values}) for name, values in sweep.grid.items())
        yield (
            f"The grid is: {grid}. A tuned model takes, in each repeat, the setting that is best "
            "on that repeat's validation data."
        )


def _search(manifest: Manifest) -> Iterator[str]:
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


def _value(record: SettingRecord, name: str) -> str:
    value = value_title(record.params.get(name))
    if name in record.space:
        return f"searched over {dimension_title(record.space[name])} starting at {value}"
    return value


def _statistics(comparisons: Sequence[Comparison]) -> Iterator[str]:
    yield "Models are compared in pairs, on the repeats that all of them finished."
    for kind, text in _METHODS.items():
        if names := [c.dataset.name for c in comparisons if isinstance(c.method, kind)]:
            yield f"On {listed(names)}, {text}"
    yield (
        "Intervals are at 95% and are not adjusted. Tests are two-sided at 5%, on the selection "
        "metric, with Holm's adjustment over all pairs of models on a data set."
    )


def _models(manifest: Manifest, found: Sequence[Evidence]) -> Iterator[Text]:
    rebuilt = dict.fromkeys(s.model for s in manifest.settings if s.reconstruction)
    text = "The parameters were as follows."
    if rebuilt:
        being = "are reconstructions" if len(rebuilt) > 1 else "is a reconstruction"
        text = (
            f"{listed(rebuilt)} {being}, built without the full paper or its authors' code, and "
            f"may differ from the original. {text}"
        )
    yield Text(text, "Models.")
    described: dict[str, dict[str, list[str]]] = {}
    for evidence in found:
        for label, group in groupby(evidence.settings, lambda setting: setting.record.model):
            records = [setting.record for setting in group]
            name = f" ({records[0].model_name})" * (records[0].model_name != label)
            params = params_title(
                {
                    key: " or ".join(dict.fromkeys(_value(record, key) for record in records))
                    for key in records[0].params
                }
            )
            variants = described.setdefault(label + name, {})
            variants.setdefault(params or "none", []).append(evidence.dataset.name)
    for model, variants in described.items():
        for params, names in variants.items():
            where = f" on {listed(names)}" * (len(variants) > 1)
            yield Text(f"{params}.", f"{model}{where}:", "item")


def _environment(manifest: Manifest, found: Sequence[Evidence]) -> Iterator[str]:
    """From the fits' own records, since a run may have been resumed on another machine."""
    machine = manifest.provenance
    fits = [fit.values for evidence in found for fit in evidence.finished]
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
    return shlex.join(words + ["--demo"] * invocation["demo"])
