"""The report claims no more than the fits show, and its parts agree with each other."""

import json
from dataclasses import replace

import pytest

from harness.config.search import SearchOptions
from harness.config.space import Range
from harness.metrics import METRICS
from harness.reports.methods import methods_section
from harness.reports.protocol_text import DEFINITIONS, protocol_text
from harness.reports.searches import search_section
from harness.reports.style import assign_looks
from harness.reports.tables import choices_tables, leaderboard_tables
from harness.reports.tradeoff_charts import cost_charts
from tests.report_runs import make_run
from tests.test_report import answer, charts, compare, read, words


def with_values(values):
    """An edit that gives each fit `values(setting, repeat)` too."""
    return lambda fit, setting, repeat: replace(fit, values=fit.values | values(setting, repeat))


def chooses_its_penalty(setting, repeat):
    return {"searched": '{"penalty": null}', "chosen": '{"penalty": 300.0}', "best_epoch": None}


def searched_with_an_open_start(path, values=chooses_its_penalty):
    """As format 1 has it, where the first candidate left the penalty to the model and won."""
    folder = make_run(path, {"ease": 0}, edit=with_values(values), repeats=2)
    manifest = folder.read_manifest()
    manifest.sweep = manifest.sweep.model_copy(update={"search": SearchOptions(trials=2)})
    (setting,) = manifest.settings
    setting.params, setting.space = {"penalty": None}, {"penalty": Range(low=3, high=900)}
    setting.search_ids = setting.fit_ids
    folder.write_manifest(manifest)
    for search_id in setting.search_ids:
        history = [
            {"number": n, "values": json.dumps({"penalty": penalty}), "chosen": n == 0}
            | {"status": "ok", "score": 0.5 - n / 10, "train_seconds": 1.0}
            for n, penalty in enumerate([None, 5.0])
        ]
        folder.write_search(search_id, history)
    return folder


def test_a_choice_that_a_search_left_to_the_model_is_printed_as_its_value(tmp_path):
    folder = searched_with_an_open_start(tmp_path)
    *_, table = search_section(read(folder), assign_looks(["ease"]))
    assert [cell.text for cell in table.rows[0][3:]] == ["the model's own choice", "300"]
    assert table.data["chosen"].tolist() == [300, 300]
    text = words(methods_section(folder.read_manifest(), [read(folder)], []))
    assert "null" not in text
    assert "The first candidate of ease chose among several values itself" in text


def test_a_model_that_chose_a_parameter_is_called_tuned_wherever_it_is_named(tmp_path):
    def values(setting, repeat):
        chosen = {"ease": {"penalty": 300.0}, "aimf": {"steps": 10}}[setting.model]
        return {"chosen": json.dumps(chosen)}

    comparison = compare(make_run(tmp_path, {"ease": 1, "aimf": 0}, edit=with_values(values)))
    (leaderboard,), (choices,) = leaderboard_tables(comparison), choices_tables(comparison)
    assert [row[1].text for row in leaderboard.rows] == ["tuned", "default"]
    assert choices.data["chosen"].tolist() == ["penalty 300.0 (5×)", ""]


def test_page_one_and_the_choices_count_the_same_fits_as_still_improving(tmp_path):
    def values(setting, repeat):
        improving = repeat < setting.params["depth"]
        score = {"val_ndcg@10": float(setting.params["depth"] == 2)}
        return score | {"hit_epoch_cap": True, "still_improving": improving}

    folder = make_run(tmp_path, {"net": 0}, grid={"depth": [1, 2, 3]}, edit=with_values(values))
    (choices,) = choices_tables(compare(folder))
    assert choices.data["still_improving"].tolist() == [2]
    chosen, others = answer(folder).split("In settings that were not chosen")
    assert "understated: net (2 fits)" in chosen
    assert "understated: net (4 fits)" in others


def test_page_one_tells_of_restarts(tmp_path):
    edit = with_values(lambda setting, repeat: {"restarts": repeat // 3 * (setting.model == "a")})
    text = answer(make_run(tmp_path, {"a": 0, "b": 0}, edit=edit))
    assert "had not learned: a (2 fits)." in text


@pytest.mark.parametrize(("on_gpu", "timed"), [("", "abc"), ("c", "ab"), ("bc", "")])
def test_only_seconds_on_one_kind_of_core_are_drawn(tmp_path, on_gpu, timed):
    gpu = {"device": "cuda", "hardware": "Made-up GPU"}
    edit = with_values(lambda setting, repeat: gpu if setting.model in on_gpu and repeat else {})
    (chart,) = charts(cost_charts, make_run(tmp_path, {"a": 0, "b": 0.5, "c": 1}, edit=edit))
    panels = {axes.get_xlabel(): len(axes.lines) // 3 for axes in chart.figure.axes}
    assert panels.pop("Parameters") == 3
    assert sum(panels.values()) == len(timed)
    assert ("do not compare" in chart.caption) == bool(on_gpu)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_searchs_seconds_are_given_only_for_cpus(tmp_path, device):
    folder = searched_with_an_open_start(
        tmp_path, lambda *fit: chooses_its_penalty(*fit) | {"device": device}
    )
    _, gains, _ = search_section(read(folder), assign_looks(["ease"]))
    assert ("Seconds" in gains.header) == (device == "cpu")


@pytest.mark.parametrize(
    ("select", "said", "first"),
    [
        ("ndcg@10", "Its sampled NDCG@10 (50 negatives) is", "Sampled HR@10"),
        ("full_ndcg@10", "Its full-catalogue NDCG@10 is", "Full HR@10"),
    ],
)
def test_the_selected_kind_leads_and_sampled_metrics_are_named_so(tmp_path, select, said, first):
    protocol = {"candidates": 50, "select": select}
    folder = make_run(tmp_path, {"a": 0, "b": 1}, users=23, protocol=protocol)
    assert said in answer(folder)
    assert "5 repeats of 23 test users" in answer(folder)
    (table,) = leaderboard_tables(compare(folder))
    assert table.header[2] == first
    assert {"Sampled NDCG@10", "Full NDCG@10"} < set(table.header)
    assert "among 50 negatives" in table.caption
    assert [pair.metric.name for pair in compare(folder).pairs] == [select]


def test_negatives_that_are_pooled_from_a_file_are_not_given_a_number(tmp_path):
    data = {"name": "toy", "train": "a.csv", "test": "b.csv", "negatives": "c.txt"}
    keys = {"datasets": [data], "protocol": {"split": "given"}}
    folder = make_run(tmp_path, {"a": 0}, edit=with_values(lambda *_: {"test_rows": 500}), **keys)
    assert "sampled NDCG@10 (the given negatives)" in answer(folder)


def test_the_methods_can_define_every_metric():
    assert set(DEFINITIONS) == set(METRICS)


@pytest.mark.parametrize(
    ("protocol", "data", "said", "unsaid"),
    [
        ({}, {}, "with 99 negatives, drawn uniformly", "Recall@k"),
        ({"candidates": "all", "metrics": ["recall", "gini"]}, {}, "Gini@k is", "Sampled"),
        ({"full": False, "test_users": 50}, {}, "sample of at most 50 users", "Full"),
        ({"refit": False}, {}, "training data alone", "together"),
        (
            {"split": "given"},
            {"train": "a", "validation": "b", "test": "c"},
            "The validation and test sets are given",
            "held out",
        ),
    ],
)
def test_the_methods_describe_the_protocol_that_ran(tmp_path, protocol, data, said, unsaid):
    keys = {"protocol": protocol, "datasets": [{"name": "toy"} | data], "repeats": 1}
    text = protocol_text(read(make_run(tmp_path, {"a": 0}, **keys)), format_version=2)
    assert said in text
    assert unsaid not in text
