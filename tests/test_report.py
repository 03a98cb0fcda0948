"""What the report says: its numbers, its sentences and its figures' data."""

import shlex
from dataclasses import replace

import numpy as np
import pytest
import yaml

import harness
from harness.config.published import Published
from harness.config.reading import find_sweep, parse_override, read_sweep
from harness.config.sweep import Sweep
from harness.errors import InputError
from harness.metrics import METRICS, find
from harness.reports.anova import anova_tables
from harness.reports.comparison import Comparison
from harness.reports.findings import findings
from harness.reports.group_charts import group_charts
from harness.reports.learning_charts import learning_charts
from harness.reports.methods import command, methods_section
from harness.reports.published import published_section
from harness.reports.results import collect_results
from harness.reports.statistics import Bootstrap, CorrectedT
from harness.reports.style import assign_looks
from harness.reports.sweep_charts import heat_maps, sweep_charts
from harness.reports.tables import leaderboard_tables
from harness.store.result import FitResult
from tests.builders import run_without_ray, write_sweep
from tests.report_runs import make_run
from tests.report_samples import SAMPLES


def read(folder):
    manifest = folder.read_manifest()
    return collect_results(folder, manifest, manifest.datasets[0])


def compare(folder):
    return Comparison(read(folder))


def results_of(folder, metrics=()):
    return harness.load_results(folder.path, metrics)


def words(blocks):
    return " ".join(f"{block.lead} {block.text}".strip() for block in blocks)


def answer(folder):
    return words(findings(read(folder), compare(folder)))


def charts(kind, folder):
    comparison = compare(folder)
    return list(kind(comparison, assign_looks(comparison.models)))


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"protocol": {"task": "ranking", "candidates": 20, "k": [3, 5], "select": "hr@7"}},
        {
            "protocol": {
                "task": "ranking",
                "split": "temporal",
                "candidates": "all",
                "test_users": 25,
                "metrics": sorted(n for n, metric in METRICS.items() if metric.task == "ranking"),
            },
            "models": ["popularity", "ease"],
        },
        {"protocol": {"task": "rating"}, "models": ["bias", "mean"]},
    ],
)
def test_the_leaderboard_has_the_means_of_a_real_runs_results(tmp_path, keys):
    folder = run_without_ray(write_sweep(tmp_path, **keys), tmp_path / "run").folder
    comparison, results = compare(folder), results_of(folder)
    found = {
        (row.model, row.metric): row.mean
        for table in leaderboard_tables(comparison)
        for row in table.data.itertuples()
    }
    expected = results.groupby("model")[comparison.protocol.columns].mean().stack().to_dict()
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert (comparison.models[0], comparison.select.name) in found


@pytest.mark.parametrize(
    ("task", "split", "method"),
    [
        ("ranking", "latest", Bootstrap),
        ("ranking", "random", Bootstrap),
        ("rating", "given", Bootstrap),
        ("rating", "random", CorrectedT),
    ],
)
def test_the_better_model_leads_by_the_protocols_own_test(tmp_path, task, split, method):
    folder = make_run(tmp_path, {"weak": 0, "strong": 1}, task, protocol={"split": split})
    comparison = compare(folder)
    means = results_of(folder).groupby("model")[comparison.select.name].mean()
    assert isinstance(comparison.method, method)
    text = answer(folder)
    assert "strong leads. " in text
    assert f"ahead of weak by {abs(means.diff().iloc[1]):.4f} (95% interval 0." in text
    assert "which can be told from noise" in text
    (table,) = leaderboard_tables(comparison)
    rows = table.data.query("metric == @comparison.select.name")
    assert rows[["model", "best", "behind_leader"]].to_numpy().tolist() == [
        ["strong", True, False],
        ["weak", False, True],
    ]


def test_a_lead_within_noise_is_called_so_and_holm_covers_all_pairs(tmp_path):
    folder = make_run(tmp_path, {"a": 0, "b": 0, "c": 0, "poor": -1})
    assert "leads, but within noise" in answer(folder)
    assert "The lead over poor can be told from noise" in answer(folder)
    smallest = min(compare(folder).pairs, key=lambda pair: pair.lead.p)
    assert smallest.holm_p / smallest.lead.p == pytest.approx(6)


@pytest.mark.parametrize(("task", "metric"), [("ranking", "ndcg@10"), ("rating", "rmse")])
def test_each_repeat_takes_the_setting_that_is_best_on_its_validation_data(tmp_path, task, metric):
    def validation_prefers_the_repeats_own_depth(fit, setting, repeat):
        merit = float(setting.params.get("depth") == repeat + 1)
        score = merit if task == "ranking" else 2 - merit
        return replace(fit, values=fit.values | {f"val_{metric}": score})

    skills = {"net": lambda point: point["depth"] / 2, "mean": 0}
    keys = {"grid": {"depth": [1, 2, 3]}, "repeats": 3}
    folder = make_run(tmp_path, skills, task, edit=validation_prefers_the_repeats_own_depth, **keys)
    comparison = compare(folder)
    net, mean = comparison.contenders
    assert (net.tuning, mean.tuning) == ("tuned", "default")
    expected = results_of(folder).dropna(subset="depth").query("depth == repeat + 1")[metric]
    assert comparison.estimate(net, find(metric)).mean == pytest.approx(expected.mean())


def test_page_one_states_what_is_missing_and_compares_on_shared_repeats(tmp_path):
    folder = make_run(tmp_path, **SAMPLES["failures"])
    text = answer(folder)
    for expected in (
        "22 of 30 fits finished; 2 failed, 5 skipped and 1 missing.",
        "Failed: concat (2 fits). Cause: RuntimeError",
        "Skipped: ease (5 fits). Cause: it needs 12.6 GB",
        "Not compared, for lack of finished repeats: ease.",
        "the 2 of 5 repeats",
        "understated: ifdnamf (2 fits)",
    ):
        assert expected in text
    comparison, shared = compare(folder), results_of(folder).query("repeat in (2, 3)")
    expected = shared.query("dataset == 'toy' and model == 'gmf'")["hr@10"].mean()
    assert comparison.estimate(comparison.best("gmf"), find("hr@10")).mean == pytest.approx(
        expected
    )


def test_a_model_that_shares_no_repeat_does_not_void_the_comparison(tmp_path):
    def c_finishes_only_what_the_rest_lack(fit, setting, repeat):
        return fit if (setting.model == "c") == (repeat == 0) else None

    folder = make_run(tmp_path, dict.fromkeys("abc", 0), edit=c_finishes_only_what_the_rest_lack)
    assert (compare(folder).models, compare(folder).repeats) == (["a", "b"], [1, 2, 3, 4])


@pytest.mark.parametrize(
    ("task", "said"),
    [("ranking", "cover the choice of users only"), ("rating", "no interval or test")],
)
def test_one_repeat_says_what_cannot_be_computed(tmp_path, task, said):
    folder = make_run(tmp_path, {"a": 0, "b": 1}, task, repeats=1, report={"anova": True})
    assert said in answer(folder)
    assert "nan" not in answer(folder)
    assert not list(anova_tables(compare(folder)))


def test_equal_models_tie_and_have_no_test(tmp_path):
    first = {}

    def copy_the_first_model(fit, setting, repeat):
        return replace(first.setdefault(repeat, fit), fit_id=fit.fit_id)

    folder = make_run(tmp_path, {"a": 0, "b": 0}, edit=copy_the_first_model, report={"anova": True})
    assert "a and b tie for the lead" in answer(folder)
    assert "no interval or test can be computed for the difference of a from b" in answer(folder)
    assert "no ANOVA can be computed" in words(anova_tables(compare(folder)))


def test_a_sweep_figure_draws_the_means_and_a_reference_line(tmp_path):
    folder = make_run(tmp_path, {"net": 0, "popularity": 0}, grid={"dim": [16, 8]})
    reference, curve = charts(sweep_charts, folder)[0].figure.axes[0].lines
    means = results_of(folder).groupby("dim", dropna=False)["hr@10"].mean().tolist()
    assert list(curve.get_xdata()) == [8, 16]
    assert [*curve.get_ydata(), reference.get_ydata()[0]] == pytest.approx(means)


def test_a_heat_map_has_a_cell_for_each_setting_of_lists_and_words(tmp_path):
    folder = make_run(tmp_path, **SAMPLES["lists"])
    (chart,) = heat_maps(compare(folder))
    results = results_of(folder).query("model != 'mean'").astype({"hidden": str})
    keys = ["model", "hidden", "preset"]
    expected = results.groupby(keys)["rmse"].mean().to_dict()
    assert chart.data.set_index(keys)["mean"].to_dict() == pytest.approx(expected)


def test_activity_groups_hold_their_own_users(tmp_path):
    def only_busy_users_hit(fit, setting, repeat):
        rank = np.where(fit.arrays["evidence.activity"] > 25, 1, 50)
        return replace(fit, arrays=fit.arrays | {"evidence.rank": rank})

    chart, _ = charts(group_charts, make_run(tmp_path, {"a": 0}, edit=only_busy_users_hit))
    assert len(chart.data) == 5
    assert set(chart.data.query("most_rows <= 25")["mean"]) == {0}
    assert set(chart.data.query("fewest_rows > 25")["mean"]) == {1}


def test_learning_curves_end_with_the_shortest_repeat_and_keep_steps_apart(tmp_path):
    def plant(fit, setting, repeat):
        arrays = {name: a[: 3 + repeat] if "curve" in name else a for name, a in fit.arrays.items()}
        return FitResult(fit.fit_id, "ok", None, fit.values, arrays)

    folder = make_run(tmp_path, {"aimf": 0, "net": 0}, "rating", edit=plant)
    steps, epochs = (
        chart.data.query("series == 'loss'") for chart in charts(learning_charts, folder)
    )
    assert (steps["x"].tolist(), epochs["x"].tolist()) == ([50, 100, 150], [1, 2, 3])


def test_scaled_figures_appear_on_both_scales_beside_the_mean_predictor(tmp_path):
    folder = make_run(tmp_path, **SAMPLES["rating"])
    _, text, plain, scaled = published_section(
        folder.read_manifest().sweep.published, [compare(folder)]
    )
    assert "ml-1m, on which this run has no results" in text.text
    assert "nmf (not measured)" in set(plain.data["model"])
    rmse = scaled.data.query("metric == 'rmse'").set_index(["model", "divided_by"])
    measured = results_of(folder).groupby("model")["rmse"].mean()
    assert rmse["published"]["aimf_literal"].to_dict() == pytest.approx({1: 2.281, 5: 0.4562})
    assert rmse["mean"]["aimf", 1] == pytest.approx(measured["aimf"])
    assert rmse["mean"]["mean (for scale)", 5] == pytest.approx(measured["mean"] / 5)


@pytest.mark.parametrize("name", ["ranking", "ranking_random", "rating", "aimf_ablation"])
def test_a_shipped_sweep_runs_every_model_and_data_set_that_it_cites(name):
    sweep = Sweep.parse(read_sweep(find_sweep(name)), name)
    rows = [row for source in sweep.published for row in source.rows]
    assert {row.dataset for row in rows} == {entry.name for entry in sweep.datasets}
    assert {m for row in rows for m in (row.model, *row.also)} <= {m.name for m in sweep.models}


@pytest.mark.parametrize(
    ("keys", "metrics", "said"),
    [
        ({}, {"recal@10": 0.5}, "Did you mean 'recall'"),
        ({}, {"recall": 0.5}, "needs a cutoff"),
        ({}, {"hr@10": 71.4}, "not a percentage"),
        ({"scale": 5}, {"hr@10": 0.7}, "only rmse and mae"),
    ],
)
def test_a_faulty_published_block_is_bad_input(keys, metrics, said):
    rows = [{"dataset": "d", "model": "m", "metrics": metrics}]
    with pytest.raises(InputError, match=said):
        Published.parse({"source": "s", "rows": rows} | keys, "published")


def test_the_methods_name_the_reconstructions_and_the_setting(tmp_path):
    folder = make_run(tmp_path, {"deephamf": 0, "svd": 0}, "rating", seed=7)
    text = words(methods_section(folder.read_manifest(), [read(folder)], [compare(folder)]))
    for expected in (
        "deephamf is a reconstruction",
        "seed 7",
        "200 users",
        "Nadeau",
        "Made-up CPU",
    ):
        assert expected in text


def test_the_methods_give_every_value_of_a_parameter_that_follows_the_grid(tmp_path):
    folder = make_run(tmp_path, {"aimf": 0}, "rating", grid={"preset": ["masked", "literal"]})
    manifest = folder.read_manifest()
    manifest.settings[1].params["lr"] = 0.5
    folder.write_manifest(manifest)
    text = words(methods_section(manifest, [read(folder)], []))
    assert "aimf: epochs 40, lr 0.001 or 0.5, preset masked or literal." in text


def test_the_command_to_reproduce_gives_back_the_overrides(tmp_path):
    manifest = make_run(tmp_path, {"a": 0}, repeats=1).read_manifest()
    overrides = yaml.safe_load(
        "{name: 'it''s: 1', params.lr: 1.0e-5, models: [{label: 模型}], seed: 2}"
    )
    manifest.provenance["invocation"] = {"sweep": "my study.yaml", "set": overrides, "demo": True}
    arguments = shlex.split(command(manifest))
    assert (arguments[3], arguments[-1]) == ("my study.yaml", "--demo")
    assert dict(map(parse_override, arguments[5::2])) == overrides
