"""What a sweep file's and --set's plain values mean, and the limits on their size."""

import pickle

import pytest

from harness.config.datasets import without_frames
from harness.config.reading import parse_override, read_sweep, with_overrides
from harness.config.section import Section
from harness.config.sweep import Sweep
from harness.errors import InputError
from harness.planning.resolving import load_sweep

START = "protocol: {task: ranking}\n"
LOOKALIKES = ["1.10", "1.5", "2024_03", "040", "1e3", "0x1F", "+1", "1:30", "no", "2024-03-01", "="]


def write(folder, text):
    (folder / "study.yaml").write_text(START + text)
    return folder / "study.yaml"


def sweep(folder, text, *options):
    raw = with_overrides(read_sweep(write(folder, text)), dict(map(parse_override, options)))
    return Sweep.parse(raw, "study")


@pytest.mark.parametrize("text", LOOKALIKES)
def test_a_text_field_keeps_the_text_as_typed(text, tmp_path):
    body = """
name: T
datasets:
  - name: T
    interactions: T
    exclude: T
    columns:
      user: T
      item: 0
models:
  - name: gmf
    label: T
""".replace("T", text)
    options = [f"{key}={text}" for key in ("name", "models.0.label")]
    for found in sweep(tmp_path, body), sweep(tmp_path, body.replace("label", "#"), *options):
        (entry,), (model,) = found.datasets, found.models
        names = [found.name, model.label, entry.name, entry.columns.user, *entry.exclude]
        assert [*names, entry.interactions.name] == [text] * 6


@pytest.mark.parametrize(
    ("text", "number"), [("040", 40), ("09", 9), ("1_000", 1000), ("1e2", 100)]
)
def test_a_number_is_decimal(text, number, tmp_path):
    path = write(tmp_path, f"datasets: [synthetic]\nmodels: [gmf]\nparams: {{dim: {text}}}")
    _, (study,) = load_sweep(path, dict([parse_override(f"params.epochs={text}")]))
    params = study.settings[0].params
    assert (params.dim, params.epochs, type(params.dim)) == (number, number, int)


def test_a_time_of_day_is_no_number(tmp_path):
    with pytest.raises(InputError, match=r"repeats.*1:30"):
        sweep(tmp_path, "datasets: [synthetic]\nmodels: [gmf]\nrepeats: 1:30")


def test_an_exponent_makes_a_number_where_no_type_is_declared(tmp_path):
    row = "{dataset: x, model: gmf, params: {lr: 1e-3}, metrics: {hr@10: .5}}"
    found = sweep(tmp_path, f"datasets: x\nmodels: gmf\npublished: [{{source: s, rows: [{row}]}}]")
    stored = Sweep.model_validate_json(found.model_dump_json())
    for copy in found, stored, pickle.loads(pickle.dumps(found)):
        assert copy.published[0].rows[0].params == {"lr": 0.001}


def test_a_models_parameter_gets_what_its_type_asks_for():
    class Params(Section):
        tag: str
        rate: float
        country: str
        bias: bool

    _, given = parse_override("params={tag: 1.10, rate: 1.10, country: no, bias: no}")
    expected = {"tag": "1.10", "rate": 1.1, "country": "no", "bias": False}
    assert Params.parse(given, "x").model_dump() == expected
    assert Params.parse(without_frames(given), "the recorded command").model_dump() == expected


def test_an_option_has_no_comment():
    assert parse_override("name=run #2") == ("name", "run #2")


def test_aliases_and_merges_work(tmp_path):
    models = "[&a {name: gmf, params: {dim: 4}}, {<<: *a, label: again}]"
    found = sweep(tmp_path, f"datasets: x\nmodels: {models}")
    assert [model.params for model in found.models] == [{"dim": 4}] * 2


def chain(link, length):
    return "a0: &a0 {x: 1}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {link.replace('*', f'*a{n}')}\n" for n in range(length)
    )


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (chain("[*, *, *, *, *, *, *, *, *]", 12), "50,000 values"),
        (chain("{<<: [*, *, *, *, *, *, *, *, *]}", 12), "50,000 values"),
        (chain("[*]", 60), "50 levels"),
        ("grid: " + "[" * 1000 + "]" * 1000, "50 levels"),
        ("grid: &a [*a]", "50 levels"),
        ("#" * 1_000_001, "1 MB"),
    ],
    ids=["aliases", "merges", "nested aliases", "brackets", "circle", "bytes"],
)
def test_an_oversized_file_is_refused(text, limit, tmp_path):
    with pytest.raises(InputError, match=f"over the limit of {limit}"):
        read_sweep(write(tmp_path, text))


def test_an_oversized_option_is_refused():
    for option in "grid=" + "[" * 60, "a." * 2000 + "a=1":
        with pytest.raises(InputError, match="over the limit of 50 levels"):
            with_overrides({}, dict([parse_override(option)]))
