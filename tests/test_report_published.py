"""Whether a measured row is within the tolerance of a published one."""

from dataclasses import replace

import numpy as np
import pytest

from harness.config.published import Published
from harness.errors import InputError
from harness.reports.published import published_findings, published_section
from harness.reports.tolerances import published_verdicts
from tests.report_runs import make_run
from tests.test_report import compare, words


def three_users_in_five_hit(fit, setting, repeat):
    rank = np.where(np.arange(200) % 5 < 3, 1, 50)
    return replace(fit, arrays=fit.arrays | {"evidence.rank": rank})


def run_with(path, rows, **source):
    published = [{"source": "A paper", "rows": [{"dataset": "toy"} | r for r in rows]} | source]
    skills = dict.fromkeys([*"abcde", "b varied"], 0)
    return make_run(path, skills, edit=three_users_in_five_hit, published=published, repeats=1)


def test_each_row_gets_a_verdict_on_page_one_in_the_table_and_for_the_summary(tmp_path):
    figures = {"hr@10": 0.61, "ndcg@10": 0.58}
    folder = run_with(
        tmp_path,
        [
            {"model": "a", "metrics": figures, "tolerance": 0.02},
            {"model": "b", "metrics": figures, "tolerance": {"hr@10": 0.01, "NDCG@10": 0.019}},
            {"model": "c", "metrics": figures, "at_least": {"ndcg@10": 0.5}, "tolerance": 0.01},
            {"model": "d", "metrics": figures, "at_least": {"hr@10": 0.605}},
            {"model": "e", "metrics": figures},
            {"model": "absent", "metrics": figures, "tolerance": 1},
            {"model": "a", "metrics": figures, "tolerance": 1, "dataset": "other"},
        ],
    )
    lines = published_verdicts(folder)
    assert lines[0] == "Within tolerance: 2 of 6 rows."
    assert lines[1].startswith("Outside tolerance: b on toy.")
    assert lines[1].endswith("NDCG@10 (99 negatives) is 0.6000, against 0.5800 ± 0.019.")
    assert lines[2].endswith("Its sampled HR@10 (99 negatives) is 0.6000, against at least 0.605.")
    assert lines[3:] == ["Not measured on toy: absent.", "Not measured on other: a."]
    sources, comparisons = folder.read_manifest().sweep.published, [compare(folder)]
    assert words(published_findings(sources, comparisons)).endswith(" ".join(lines))
    *_, table = published_section(sources, comparisons)
    verdicts = ["within", "outside", "within", "outside", "–", "not measured"]
    assert [row[-1].text for row in table.rows] == verdicts


def test_another_tools_figure_is_not_called_published(tmp_path):
    folder = run_with(tmp_path, [{"model": "a", "metrics": {"hr@10": 0.6}}], reference=True)
    *_, table = published_section(folder.read_manifest().sweep.published, [compare(folder)])
    assert table.header[1].startswith("Reference")
    assert published_verdicts(folder) == []


@pytest.mark.parametrize(
    ("limits", "said"),
    [
        ({"tolerance": {"mae": 0.1}}, "mae has a limit, but no figure"),
        ({"tolerance": -1}, "greater than or equal to 0"),
        ({"at_least": {"rmse": 0.1}}, "not a floor"),
        ({"tolerance": {"rmse": 0.1}, "at_least": {"rmse": 0.1}}, "Keep one"),
    ],
)
def test_a_faulty_limit_is_bad_input(limits, said):
    row = {"dataset": "d", "model": "m", "metrics": {"rmse": 0.9}} | limits
    with pytest.raises(InputError, match=said):
        Published.parse({"source": "s", "rows": [row]}, "published")
