"""Page one: the answer on each data set, and what is missing from it, in sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.reports.comparison import Comparison, Pair
from harness.reports.document import Text
from harness.reports.results import Results
from harness.reports.statistics import Bootstrap
from harness.reports.tables import family_title
from harness.reports.wording import (
    counted,
    listed,
    metric_phrase,
    p_statement,
    setting_title,
    shortened,
    with_interval,
)

_NAMED = 3  # a longer list is cut short here, and given in full in a table
_FEW_REPEATS = 5


def findings(results: Results, comparison: Comparison | None) -> Iterator[Text]:
    yield Text(results.dataset.name, kind="subsection")
    if not comparison:
        yield Text("No fit has finished, so there is nothing to compare.")
    elif comparison.scored:
        yield _answer(results, comparison)
    caveats = [*_progress(results), *_restarts(results)]
    if comparison:
        caveats += [*_still_improving(comparison), *_lacking(comparison), *_limits(comparison)]
    yield from (Text(caveat, kind="item") for caveat in caveats)


def _answer(results: Results, comparison: Comparison) -> Text:
    leader, pairs, metric = comparison.scored[0], comparison.main_pairs, comparison.select
    users = results.split_mean("test_users")
    result = (
        f"Its {metric_phrase(metric, comparison.negatives)} is "
        f"{with_interval(comparison.estimate(leader, metric))}, over "
        f"{counted(len(comparison.repeats), 'repeat')} of {'about ' * bool(users % 1)}"
        f"{counted(round(users), 'test user')}."
    )
    if not pairs:
        return Text(result, f"{leader.model} is the only model with results.")
    closest, model = pairs[0], pairs[0].model
    if closest.lead.mean == 0:
        headline = f"{model.model} and {closest.other.model} tie for the lead."
        sentences = [result.replace("Its", "Their", 1)]
    elif model is leader:
        doubt = closest.lead.has_interval and not closest.significant
        headline = f"{leader.model} leads{', but within noise' * doubt}."
        sentences = [result, _margin(closest, comparison)]
    else:
        place = f"place {comparison.scored.index(model) + 1} of {len(comparison.scored)}"
        headline = f"{leader.model} has the best mean, and {model.model} is in {place}."
        own = f"{model.model} has {with_interval(comparison.estimate(model, metric))}."
        sentences = [result, own, _margin(closest, comparison)]
    return Text(" ".join([*sentences, *_field(pairs[1:]), *_other_kind(comparison)]), headline)


def _margin(pair: Pair, comparison: Comparison) -> str:
    ahead = pair.lead.mean > 0
    size = with_interval(pair.lead if ahead else -pair.lead)
    margin = f"It is {'ahead of' if ahead else 'behind'} {pair.other.model} by {size}"
    if not pair.lead.has_interval:
        return f"{margin}. Whether that is noise cannot be tested."
    adjusted = f" after Holm's adjustment for {family_title(comparison)}"
    p = p_statement(pair.holm_p) + adjusted * (len(comparison.pairs) > 1)
    return f"{margin}, which {'can' if pair.significant else 'cannot'} be told from noise ({p})."


def _field(pairs: Sequence[Pair]) -> Iterator[str]:
    """The same model against the rest."""
    for ahead, gap in (False, "The gap to"), (True, "The lead over"):
        tested = [p for p in pairs if p.lead.has_interval and (p.lead.mean > 0) == ahead]
        for significant, verdict in (False, "cannot"), (True, "can"):
            if names := [pair.other.model for pair in tested if pair.significant == significant]:
                yield f"{gap} {listed(names, _NAMED)} {verdict} be told from noise."


def _other_kind(comparison: Comparison) -> Iterator[str]:
    """Whether sampling changes the leader."""
    metric = replace(comparison.select, full=not comparison.select.full)
    if metric not in comparison.metrics:
        return
    first = comparison.ranked(comparison.leaderboard, metric)[0]
    if comparison.score(first, metric):
        change = "also has" if first is comparison.leaderboard[0] else "instead has"
        phrase = metric_phrase(metric, comparison.negatives)
        yield f"On {phrase}, {first.model} {change} the best mean."


def _progress(results: Results) -> Iterator[str]:
    done, counts = len(results.finished), results.gap_counts
    if not counts:
        yield f"All {done:,} fits finished." if done > 1 else "The one fit finished."
        return
    states = [f"{counts[s]:,} {s}" for s in ("failed", "skipped", "missing") if counts[s]]
    yield f"{done:,} of {counted(done + counts.total(), 'fit')} finished; {listed(states)}."
    for status in ("failed", "skipped", "missing"):
        if gaps := [gap for gap in results.gaps if gap.status == status]:
            models = Counter(gap.setting.record.model for gap in gaps)
            causes = Counter(gap.error for gap in gaps)
            cause = shortened(causes.most_common(1)[0][0], 160)
            why = f" {'Most often' if len(causes) > 1 else 'Cause'}: {cause}"
            why += "." * (not why.endswith((".", "…")))
            yield f"{status.capitalize()}: {_tally(models)}.{why * bool(cause)}"
    if not results.compared:
        return
    compared = {setting.record.model for setting in results.compared}
    left_out = dict.fromkeys(
        setting_title(s) if s.record.model in compared else s.record.model
        for s in results.settings
        if s not in results.compared
    )
    if left_out:
        yield f"Not compared, for lack of finished repeats: {listed(left_out, _NAMED)}."
    planned = len(results.settings[0].record.fit_ids)
    if len(results.repeats) < planned:
        yield (
            f"Comparisons use the {len(results.repeats)} of {planned} repeats that all the "
            "compared models finished."
        )


def _tally(models: Counter[str]) -> str:
    return listed((f"{model} ({counted(n, 'fit')})" for model, n in models.most_common()), _NAMED)


def _restarts(results: Results) -> Iterator[str]:
    fits = ((s.record.model, fit) for s in results.settings for fit in s.fits.values())
    if models := Counter(model for model, fit in fits if fit.values.get("restarts")):
        yield (
            "Restarted from new initial weights, because validation showed that they had not "
            f"learned: {_tally(models)}."
        )


def _still_improving(comparison: Comparison) -> Iterator[str]:
    """The leaderboard's fits, as the table of choices counts them, and then the grid's others."""
    chosen = Counter({c.model: c.still_improving for c in comparison.contenders})
    others = Counter[str]()
    for setting in comparison.settings:
        others[setting.record.model] += comparison.choose([setting]).still_improving
    for models, which in (+chosen, ""), (others - chosen, "In settings that were not chosen, "):
        if models:
            yield (
                f"{which}{'still' if which else 'Still'} improving at the limit of epochs or "
                f"steps, and so perhaps understated: {_tally(models)}."
            )


def _lacking(comparison: Comparison) -> Iterator[str]:
    for contender in comparison.contenders:
        if absent := [m for m in comparison.metrics if not comparison.score(contender, m)]:
            names = listed((metric_phrase(m, comparison.negatives) for m in absent), _NAMED)
            untested = ", so it is not ranked" * (comparison.select in absent)
            yield f"The results of {contender.model} do not give {names}{untested}."
    if (focus := comparison.options.focus) and not comparison.focus:
        yield f"The report's focus, {focus}, has no score here, so all pairs of models are tested."


def _limits(comparison: Comparison) -> Iterator[str]:
    """What could not be computed, and why."""
    repeats, bootstrap = len(comparison.repeats), isinstance(comparison.method, Bootstrap)
    if repeats == 1 and not bootstrap:
        yield "With one repeat, no interval or test can be computed."
        return
    if repeats == 1:
        yield (
            "With one repeat, intervals and tests cover the choice of users only, and leave out "
            "how results vary between repeats."
        )
    elif repeats < _FEW_REPEATS and bootstrap:
        yield (
            f"With {repeats} repeats, intervals and tests cover the choice of users, but only part "
            "of how results vary between repeats."
        )
    flat = [
        contender.model
        for contender in comparison.scored
        if not comparison.estimate(contender, comparison.select).has_interval
    ]
    flat += [
        f"the difference of {pair.model.model} from {pair.other.model}"
        for pair in comparison.pairs
        if pair.metric == comparison.select and not pair.lead.has_interval
    ]
    if flat:
        yield f"With no variance, no interval or test can be computed for {listed(flat, _NAMED)}."
