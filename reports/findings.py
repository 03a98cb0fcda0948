"""Page one: the answer on each data set, and what is missing from it, in sentences."""

from collections import Counter
from collections.abc import Iterator

from harness.reports.comparison import Comparison, Pair
from harness.reports.document import Text
from harness.reports.evidence import Evidence
from harness.reports.statistics import Bootstrap
from harness.reports.wording import (
    counted,
    listed,
    metric_title,
    p_statement,
    setting_title,
    shortened,
    with_interval,
)

_NAMED = 3  # a longer list is cut short here, and given in full in a table
_FEW_REPEATS = 5


def findings(evidence: Evidence, comparison: Comparison | None) -> Iterator[Text]:
    yield Text(evidence.dataset.name, kind="subsection")
    if comparison:
        yield _answer(comparison)
    else:
        yield Text("No fit has finished, so there is nothing to compare.")
    for caveat in (*_progress(evidence), *_capped(evidence), *_limits(comparison)):
        yield Text(caveat, kind="item")


def _answer(comparison: Comparison) -> Text:
    leader, pairs, metric = comparison.leaderboard[0], comparison.leader_pairs, comparison.select
    result = (
        f"Its {metric_title(metric)} is {with_interval(comparison.estimate(leader, metric))}, "
        f"over {counted(len(comparison.repeats), 'repeat')}."
    )
    if not pairs:
        return Text(result, f"{leader.model} is the only model with results.")
    closest = pairs[0]
    if closest.lead.mean == 0:
        headline = f"{leader.model} and {closest.behind.model} tie for the lead."
        sentences = [result.replace("Its", "Their", 1)]
    else:
        doubt = closest.lead.has_interval and not closest.significant
        headline = f"{leader.model} leads{', but within noise' * doubt}."
        sentences = [result, _margin(closest, len(comparison.pairs))]
    return Text(" ".join([*sentences, *_field(pairs[1:]), *_full_catalogue(comparison)]), headline)


def _margin(pair: Pair, family: int) -> str:
    margin = f"It is ahead of {pair.behind.model} by {with_interval(pair.lead)}"
    if not pair.lead.has_interval:
        return f"{margin}. Whether that is noise cannot be tested."
    adjusted = f" after Holm's adjustment for {family} pairs" * (family > 1)
    verdict = "can" if pair.significant else "cannot"
    return f"{margin}, which {verdict} be told from noise ({p_statement(pair.holm_p)}{adjusted})."


def _field(pairs: list[Pair]) -> Iterator[str]:
    """The leader against the models behind the runner-up."""
    tested = [pair for pair in pairs if pair.lead.has_interval]
    for significant, verdict in (False, "cannot"), (True, "can"):
        if names := [pair.behind.model for pair in tested if pair.significant == significant]:
            yield f"The lead over {listed(names, _NAMED)} {verdict} be told from noise."


def _full_catalogue(comparison: Comparison) -> Iterator[str]:
    metric = f"full_{comparison.select}"
    if metric in comparison.protocol.columns:
        first = comparison.ranked(comparison.leaderboard, metric)[0]
        change = "also has" if first is comparison.leaderboard[0] else "instead has"
        yield f"Against the full catalogue, {first.model} {change} the best mean."


def _progress(evidence: Evidence) -> Iterator[str]:
    done, counts = len(evidence.finished), evidence.gap_counts
    if not counts:
        yield f"All {done:,} fits finished." if done > 1 else "The one fit finished."
        return
    states = [f"{counts[s]:,} {s}" for s in ("failed", "skipped", "missing") if counts[s]]
    yield f"{done:,} of {counted(done + counts.total(), 'fit')} finished; {listed(states)}."
    for status in ("failed", "skipped", "missing"):
        if gaps := [gap for gap in evidence.gaps if gap.status == status]:
            models = Counter(gap.setting.record.model for gap in gaps)
            causes = Counter(gap.error for gap in gaps)
            cause = shortened(causes.most_common(1)[0][0], 160)
            why = f" {'Most often' if len(causes) > 1 else 'Cause'}: {cause}"
            why += "." * (not why.endswith((".", "…")))
            yield f"{status.capitalize()}: {_tally(models)}.{why * bool(cause)}"
    if not evidence.compared:
        return
    compared = {setting.record.model for setting in evidence.compared}
    left_out = dict.fromkeys(
        setting_title(s) if s.record.model in compared else s.record.model
        for s in evidence.settings
        if s not in evidence.compared
    )
    if left_out:
        yield f"Not compared, for lack of finished repeats: {listed(left_out, _NAMED)}."
    planned = len(evidence.settings[0].record.fit_ids)
    if len(evidence.repeats) < planned:
        yield (
            f"Comparisons use the {len(evidence.repeats)} of {planned} repeats that all the "
            "compared models finished."
        )


def _tally(models: Counter[str]) -> str:
    return listed((f"{model} ({counted(n, 'fit')})" for model, n in models.most_common()), _NAMED)


def _capped(evidence: Evidence) -> Iterator[str]:
    models = Counter(
        setting.record.model
        for setting in evidence.settings
        for fit in setting.fits.values()
        if fit.values.get("hit_epoch_cap")
    )
    if models:
        yield (
            f"Still improving at the limit of epochs or steps, and so perhaps understated: "
            f"{_tally(models)}."
        )


def _limits(comparison: Comparison | None) -> Iterator[str]:
    """What could not be computed, and why."""
    if not comparison:
        return
    repeats, bootstrap = len(comparison.repeats), isinstance(comparison.method, Bootstrap)
    if repeats == 1 and not bootstrap:
        yield "With one repeat, no interval, test or ANOVA can be computed."
        return
    if repeats == 1:
        yield (
            "With one repeat, intervals and tests cover the choice of users only. The variation "
            "between repeats and the ANOVA cannot be computed."
        )
    elif repeats < _FEW_REPEATS and bootstrap:
        yield f"{repeats} repeats say little of how repeats vary, so intervals and tests are rough."
    flat = [
        contender.model
        for contender in comparison.leaderboard
        if not comparison.estimate(contender, comparison.select).has_interval
    ]
    flat += [
        f"the difference of {pair.ahead.model} from {pair.behind.model}"
        for pair in comparison.pairs
        if not pair.lead.has_interval
    ]
    if flat:
        yield f"With no variance, no interval or test can be computed for {listed(flat, _NAMED)}."
