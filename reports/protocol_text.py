"""A data set's protocol in words: its split, what is ranked, its metrics, and what is selected."""

from collections.abc import Iterator

from harness.config.protocol import Protocol
from harness.metrics import Column
from harness.metrics.definitions import HEAD_SHARE
from harness.reports.results import Results
from harness.reports.wording import listed, metric_phrase

_IN_TIME = (
    "A cut in time holds out the later rows for testing, and a second holds out the latest tenth "
    "of the rest for validation. Rows of equal time stay together, and every repeat has the same "
    "rows. A repeated pair counts as its first row."
)
_GIVEN = "The test set is given, and is the same in every repeat."
_SPLITS = {
    ("ranking", "temporal"): f"{_IN_TIME} Only users with rows before a cut are scored after it.",
    ("rating", "temporal"): _IN_TIME,
    ("ranking", "latest"): (
        "Each user's latest item is held out for testing, and the latest of the rest for "
        "validation."
    ),
    ("ranking", "random"): (
        "In each repeat, one item per user is drawn at random for testing, and another for "
        "validation."
    ),
    ("ranking", "given"): (
        f"{_GIVEN} One training item of each user who has several is held out for validation: the "
        "latest where the data have times, and otherwise one at random."
    ),
    ("rating", "random"): (
        "In each repeat, a random 20% of the ratings are held out for testing, and a tenth of the "
        "rest for validation."
    ),
    ("rating", "given"): (
        f"{_GIVEN} A random tenth of the training ratings is held out for validation."
    ),
}
DEFINITIONS = {
    "hr": "is 1 if any of them has r ≤ k, and otherwise 0",
    "ndcg": (
        "is the sum of 1 / log2(r + 1) over those with r ≤ k, divided by that sum for the ranks 1 "
        "to min(n, k)"
    ),
    "recall": "is the number with r ≤ k, divided by n",
    "capped_recall": "is the number with r ≤ k, divided by min(n, k)",
    "precision": "is the number with r ≤ k, divided by k",
    "mrr": "is 1 / r for the best of them, or 0 if that r exceeds k",
    "map": "is the sum of the precision at each r ≤ k, divided by n",
    "coverage": "is the share of the catalogue that is in at least one list",
    "gini": "is the Gini index of how often each item of the catalogue is listed",
    "popularity": "is the mean number of training and validation rows of a listed item",
    "novelty": "is the mean over listed items of −log2 of the share of users who have the item",
    "tail_share": f"is the share of listed items outside the {HEAD_SHARE:.0%} most popular items",
    "rmse": "is the root of the mean squared error",
    "mae": "is the mean absolute error",
}
"""Of each built-in metric, to follow its name."""


def protocol_text(results: Results, format_version: int) -> str:
    protocol = results.dataset.protocol
    task = _ranking(results) if protocol.task == "ranking" else _rating(protocol)
    parts = [*_split(results), *_samples(results), *task, *_selection(results, format_version)]
    return " ".join(parts)


def _split(results: Results) -> Iterator[str]:
    data, entry, split = results.dataset, results.entry, str(results.dataset.protocol.split)
    if entry.order == "file":
        yield "The order of the rows in the data stands for time."
    if entry.validation is None:
        yield _SPLITS[data.protocol.task, split]
    else:
        yield "The validation and test sets are given, and are the same in every repeat."
    if split == "latest" and data.tied_share != 0:
        yield "Ties in time are broken at random in each repeat."


def _samples(results: Results) -> Iterator[str]:
    protocol = results.dataset.protocol
    for part, size in ("Validation", protocol.validation_users), ("The test", protocol.test_users):
        if isinstance(size, int) and size < results.dataset.users:
            yield (
                f"{part} scores a random sample of at most {size:,} users, which is drawn in each "
                "repeat and is the same for all models."
            )


def _ranking(results: Results) -> Iterator[str]:
    protocol = results.dataset.protocol
    yield "Every interaction is a positive."
    kinds = {}
    if protocol.full:
        kinds[True] = (
            "Full metrics rank a user's test items among all the items for which the user has no "
            "training or validation row."
        )
    if protocol.negatives:
        origin = "drawn uniformly in each repeat from the items that the user has no row for"
        if results.entry.negatives:
            origin = "which come from the data set's own file"
        kinds[False] = (
            f"Sampled metrics rank a user's test items in one list with {results.negatives}, "
            f"{origin}."
        )
    yield from (kinds[full] for full in sorted(kinds, key=lambda k: k != protocol.selected.full))
    yield "An equal score counts against a test item."
    metrics = [*map(protocol.find, protocol.columns), protocol.selected]
    yield (
        "For a user with n test items, of ranks r: "
        f"{_definitions([m for m in metrics if m.per_user])}. Each is averaged over users."
    )
    if whole := [metric for metric in metrics if not metric.per_user]:
        yield f"Over the top-k lists of all test users: {_definitions(whole)}."


def _definitions(metrics: list[Column]) -> str:
    return "; ".join(
        f"{metric.title}@k {DEFINITIONS.get(metric.name, 'is a function that the sweep supplies')}"
        for metric in dict.fromkeys(column.metric for column in metrics)
    )


def _rating(protocol: Protocol) -> Iterator[str]:
    yield "Predictions are clipped to the range of the training and validation ratings."
    metrics = dict.fromkeys([*map(protocol.find, protocol.columns), protocol.selected])
    meanings = listed(f"{column.title} {DEFINITIONS[column.name]}" for column in metrics)
    yield f"{meanings}, over all test rows and in the data's own units."


def _selection(results: Results, format_version: int) -> Iterator[str]:
    protocol = results.dataset.protocol
    yield (
        "Epochs and any other choices are made by "
        f"{metric_phrase(protocol.selected, results.negatives)} on validation data, never on test "
        "data."
    )
    if protocol.refit:
        yield "The model that is tested is trained on training and validation data together."
    elif format_version == 1:
        yield (
            "The chosen model is tested without being trained again. A model with nothing to "
            "select was trained on the validation data too, which favours it."
        )
    else:
        yield "Every model is trained on the training data alone."
        if protocol.task == "ranking":
            yield "One that scores from a user's history is given the validation items at the test."
