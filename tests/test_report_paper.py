"""The tables and figures for a paper, and the tests of a focus model."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

from harness.config.report import ReportOptions
from harness.errors import InputError
from harness.metrics import Evidence, find
from harness.metrics.evidence import LIST_LENGTH, count_shown
from harness.reports.anova import anova_tables
from harness.reports.build import build_report
from harness.reports.comparison import Comparison
from harness.reports.dataset_table import dataset_table
from harness.reports.group_charts import group_charts
from harness.reports.latex import latex_paper_table
from harness.reports.paper_tables import ablation_tables, main_tables
from harness.reports.plain_formats import markdown
from harness.reports.results import collect_results
from harness.reports.statistics import Bootstrap
from harness.reports.tables import leaderboard_tables
from harness.reports.tradeoff_charts import coverage_charts
from tests.report_runs import make_run
from tests.report_samples import SAMPLES
from tests.test_report import answer, charts, compare, results_of

FULL = {"candidates": "all", "metrics": ["recall", "ndcg", "gini"]}


def paper_tables(folder):
    manifest = folder.read_manifest()
    found = [collect_results(folder, manifest, data) for data in manifest.datasets]
    comparisons, sweep = [*map(Comparison, found)], manifest.sweep
    tables = [
        *main_tables(comparisons, [model.shown for model in sweep.models], sweep.report),
        *ablation_tables(comparisons, sweep.report),
        dataset_table(found),
    ]
    return {table.name: table for table in tables}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    skills = {"idea": 0.6, "idea less": -0.4, "strong": 1.6, "same": 0.6, "weak": -1}
    report = {"focus": "idea", "ablation": ["idea", "idea less"]}
    keys = {"protocol": FULL, "datasets": ["one", "two"], "report": report, "repeats": 10}
    return make_run(tmp_path_factory.mktemp("study"), skills, **keys)


def test_the_main_table_has_every_mean_and_ranks_them_by_each_metrics_direction(study):
    table, names = paper_tables(study)["main"], ["full_recall@10", "full_ndcg@10", "full_gini@10"]
    means = results_of(study).groupby(["dataset", "model"])[names].mean()
    (band,) = table.bands
    assert band.spans == [("one", 3), ("two", 3)]
    assert [row[0].text for row in band.rows] == ["idea less", "strong", "same", "weak", "idea"]
    for x, (dataset, name) in enumerate(((d, n) for d in ("one", "two") for n in names), start=1):
        column, cells = means[name][dataset], {row[0].text: row[x] for row in band.rows}
        assert {m: c.text for m, c in cells.items()} == column.map("{:.4f}".format).to_dict()
        order = column.sort_values(ascending="gini" in name).index
        assert [m for m, cell in cells.items() if cell.bold] == [order[0]]
        assert [m for m, cell in cells.items() if cell.underlined] == [order[1]]
        gain = (column["idea"] / column.drop("idea")[order.drop("idea")[0]] - 1) * find(name).sign
        assert band.footer[0][x].text == f"{gain:+.1%}".replace("-", "−")


def test_marks_test_the_focus_on_every_metric_with_those_tests_as_holms_family(study):
    table = paper_tables(study)["main"]
    for _, rows in table.data.query("model != 'idea'").groupby("dataset"):
        assert len(rows) == 12
        assert rows["holm_p"].tolist() == pytest.approx(multipletests(rows["p"], method="holm")[1])
    marks = {row[0].text: [cell.mark for cell in row[1:4]] for row in table.bands[0].rows}
    assert marks["strong"] == ["‡", "‡", "†"]  # its lists are the less even
    assert marks["weak"] == ["†"] * 3
    assert marks["same"] == marks["idea"] == [""] * 3
    assert "for 12 comparisons on each data set" in table.caption
    (leaderboard,) = leaderboard_tables(compare(study))
    assert {row[0].text: [cell.mark for cell in row[2:]] for row in leaderboard.rows} == marks
    assert "strong has the best mean, and idea is in place" in answer(study)
    assert "It is behind strong by 0." in answer(study)


def test_the_ablation_has_each_variants_change_and_the_main_table_can_leave_them_out(study):
    tables, means = paper_tables(study), results_of(study).query("dataset == 'two'")
    means = means.groupby("model")["full_ndcg@10"].mean()
    rows = tables["ablation"].data.query("dataset == 'two' and metric == 'full_ndcg@10'")
    assert rows["model"].tolist() == ["idea", "idea less"]
    assert rows["change"].iloc[1] == pytest.approx(means["idea less"] / means["idea"] - 1)
    assert rows["significant"].tolist() == [False, True]
    kept = set(tables["main-without-variants"].data["model"])
    assert kept == {"idea", "strong", "same", "weak"}


def test_the_data_sets_table_and_its_markdown(study):
    assert markdown([paper_tables(study)["datasets"]]).endswith(
        "| two | 200 | 3,000 | 10,000 | 1.67% | 40.0% | 12 | 200 | 0 | 2 |\n"
    )


def test_without_a_focus_the_gain_is_of_the_best_over_the_second(tmp_path):
    folder = make_run(tmp_path, {"a": 0, "b": 2, "c": 1}, "rating")
    table, rmse = paper_tables(folder)["main"], results_of(folder).groupby("model")["rmse"].mean()
    gains = table.data.query("metric == 'rmse'").set_index("model")["gain"].dropna().to_dict()
    assert gains == pytest.approx({"b": 1 - rmse["b"] / rmse["c"]})
    assert f"| b | **{rmse['b']:.4f}** |" in markdown([table])
    assert f"| c | <u>{rmse['c']:.4f}</u> † |" in markdown([table])
    assert not list(anova_tables(compare(folder)))


def test_twenty_long_labels_fit_a_page_of_two_columns(tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    keys = SAMPLES["paper"] | {"datasets": list("abcde"), "users": 30, "repeats": 1}
    tables = paper_tables(make_run(tmp_path, **keys))
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage[textwidth=7in,textheight=8.7in]{geometry}"
        r"\usepackage{array,booktabs,graphicx}\begin{document}"
        + "\n".join(latex_paper_table(table, name) for name, table in tables.items())
        + r"\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert b"Overfull" not in log
    assert b"too large" not in log


def test_popularity_groups_hold_their_own_test_items(tmp_path):
    def two_items_each_and_only_the_popular_one_hits(fit, setting, repeat):
        arrays = {name: np.repeat(a, 2) for name, a in fit.arrays.items() if "evidence" in name}
        arrays["evidence.item_activity"] = np.tile([3, 80], 200)
        arrays["evidence.rank"] = np.tile([50, 3], 200)
        return replace(fit, arrays=arrays)

    folder = make_run(tmp_path, {"a": 0}, edit=two_items_each_and_only_the_popular_one_hits)
    _, chart = charts(group_charts, folder)
    assert chart.data[["fewest_rows", "mean"]].to_numpy().tolist() == [[3, 0], [4, 0.5]]


def test_accuracy_is_drawn_against_coverage_though_the_sweep_does_not_list_it(tmp_path):
    folder = make_run(tmp_path, {"a": 0, "b": 1})
    (chart,) = charts(coverage_charts, folder)
    direct = results_of(folder, ["full_coverage@10"]).groupby("model")["full_coverage@10"].mean()
    data = chart.data.set_index("model")
    assert data["coverage_mean"].to_dict() == pytest.approx(direct.to_dict())
    assert (data["coverage_low"] < direct).all()
    assert (direct < data["coverage_high"]).all()


@pytest.mark.parametrize("name", ["full_coverage@10", "full_gini@10"])
def test_a_catalogue_metrics_interval_covers_its_mean_over_samples_of_users(name):
    rng, method, column, found = np.random.default_rng(0), Bootstrap(10), find(name), []
    for _ in range(200):
        lists = (500 * rng.random((100, LIST_LENGTH)) ** 3).astype(np.int32)
        arrays = count_shown(np.arange(100), lists, 500) | {"catalogue.count": np.ones(500)}
        terms = column.terms(Evidence(arrays))
        found.append(method.estimate(method.score(terms.sums[None], terms.counts[None])))
    means = np.array([estimate.mean for estimate in found])
    assert np.mean([estimate.low <= means.mean() <= estimate.high for estimate in found]) >= 0.92
    assert np.mean([estimate.high - estimate.mean for estimate in found]) < 4 * means.std()


@pytest.mark.parametrize("select", ["ndcg@10", "full_ndcg@5"])
def test_short_lists_from_outside_have_only_the_metrics_that_they_give(tmp_path, select):
    def as_lists_of_five(fit, setting, repeat):
        if setting.model != "outside":
            return fit
        arrays = {n: a for n, a in fit.arrays.items() if n != "evidence.rank" and "curve" not in n}
        values = {n: v for n, v in fit.values.items() if not n.startswith(("val_", "train_"))}
        values |= {"device": "outside", "hardware": "another tool", "parameter_count": None}
        return replace(fit, values=values, arrays=arrays | {"evidence.depth": np.array([5])})

    keys = {"protocol": {"select": select, "k": [5, 10]}, "report": {"focus": "a", "anova": True}}
    folder = make_run(tmp_path, {"outside": 2, "a": 0, "b": 1}, edit=as_lists_of_five, **keys)
    given = [
        t.data.dropna().query("model == 'outside'") for t in leaderboard_tables(compare(folder))
    ]
    assert [m for rows in given for m in rows["metric"]] == ["full_hr@5", "full_ndcg@5"]
    ranked = select.startswith("full")
    assert ("so it is not ranked" in answer(folder)) != ranked
    assert f"{'outside' if ranked else 'b'} has the best mean" in answer(folder)
    assert len(compare(folder).pairs) == 4 + 2 * ranked
    if not ranked:
        report = build_report(folder).parent
        texts = [path.read_text("utf-8") for path in report.glob("**/*.md")]
        assert not any(word in text for text in texts for word in (" nan", "another tool ("))
        assert "outside" not in (report / "toy-cost.csv").read_text()


def test_an_own_metric_is_compared_in_its_own_direction_and_may_be_negative(tmp_path):
    source = "def drop(ranks, k):\n    return -1 / ranks[0]\n\ndrop.lower_is_better = True\n"
    (tmp_path / "mine.py").write_text(source)
    protocol = {"metrics": ["ndcg", f"{tmp_path}/mine.py:drop"]}
    folder = make_run(tmp_path / "run", {"weak": 0, "strong": 1}, protocol=protocol)
    row = paper_tables(folder)["main"].data.query("metric == 'drop@10' and best").iloc[0]
    assert row["model"] == "strong"
    assert (
        row["low"] < results_of(folder).query("model == 'strong'")["drop@10"].mean() < row["high"]
    )


@pytest.mark.parametrize(("ablation", "said"), [(["a"], "one variant"), (["a", "a"], "twice")])
def test_an_ablation_needs_variants(ablation, said):
    with pytest.raises(InputError, match=said):
        ReportOptions.parse({"ablation": ablation}, "report")
