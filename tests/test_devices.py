"""Whole runs on a GPU, and on a simulated one: training, validation, the test and kept models."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch

import harness
from harness.planning.registry import MODELS, find_model
from harness.running.executors import InProcess
from harness.running.run import Run
from tests.builders import needs_gpu, write_sweep
from tests.simulated_card import simulated_card

QUICK = {"dim": 8, "epochs": 2, "steps": 3, "hidden": [16, 8], "nmf_iterations": 2}
FULL = {"select": "full_ndcg@10"}
TEMPORAL = FULL | {"split": "temporal"}
# The model, its parameters and the protocol. These take every branch that depends on the device.
BRANCHES = {
    "dropout": ("gmf", {"dropout": 0.3}, FULL),
    "lists and a tower": ("concat", {"loss": "bpr", "depth": 1}, TEMPORAL),
    "sasrec": ("sasrec", {}, {}),
    "existing items": ("sasrec", {"precision": "bfloat16"}, TEMPORAL),
    "sampled negatives": ("sasrec", {"loss": "bce"}, FULL),
    "shared negatives": ("gru4rec", {"loss": "sampled_softmax"}, {}),
    "lightgcn": ("lightgcn", {}, FULL),
    "multvae": ("multvae", {}, {}),
    "ease": ("ease", {}, {}),
    "aimf": ("aimf", {"slide": "algorithm"}, {}),
}
DEFAULTS = {name: (name, {}, {}) for name in MODELS if find_model(name).uses_gpu}


def check_a_run(folder, card, name, params, protocol, **resources):
    """What was tested on the card is what its kept model gives on the CPU."""
    model = find_model(name)
    quick = {key: value for key, value in QUICK.items() if key in model.Params.model_fields}
    task = {"task": model.task} | ({"candidates": 20} if model.task == "ranking" else {})
    sweep = write_sweep(
        folder,
        models=[{"name": name, "params": quick | params}],
        protocol=task | protocol,
        repeats=1,
        keep=["models", "lists"] if model.task == "ranking" else ["models"],
        resources=resources,
    )
    run = Run.prepare(sweep, folder / "out", None, {}, demo=False)
    run.executor = InProcess(gpus=1)
    with card:
        run.execute(report=False)
    fit = run.folder.read_fit(run.plan.fits[0].id)
    assert fit.status == "ok", fit.values.get("traceback", fit.error)
    assert fit.values["device"] == "cuda"
    assert "fallback" not in fit.values
    kept = harness.load_model(folder / "out", name)  # it compares scores with the card's
    if model.task == "ranking":
        users, items = run.folder.read_ids(run.manifest.datasets[0].fingerprint)
        tested, lists = users[np.unique(fit.arrays["evidence.user"])], fit.evidence.lists
        found = kept.recommend(tested, n=100)["item"].to_numpy()
        assert (found == items[lists[lists >= 0]]).mean() > 0.9  # rounding may swap neighbours


@pytest.mark.filterwarnings("ignore:PyTorch was compiled without cuDNN")
@pytest.mark.parametrize("case", BRANCHES)
def test_a_run_keeps_to_the_rules_of_a_second_device(case, tmp_path):
    check_a_run(tmp_path, simulated_card(), *BRANCHES[case], compile=False)


@needs_gpu
@pytest.mark.parametrize("case", DEFAULTS | BRANCHES)
def test_a_run_on_a_gpu(case, tmp_path):
    check_a_run(tmp_path, nullcontext(), *(DEFAULTS | BRANCHES)[case], compile=False)


@needs_gpu
@pytest.mark.parametrize("case", ["dropout", "lists and a tower"])
def test_a_compiled_run_on_a_gpu(case, tmp_path):
    check_a_run(tmp_path, nullcontext(), *BRANCHES[case], compile=True)


class Careless(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x * 2)
    backward = staticmethod(lambda _, gradient: gradient * torch.full((3,), 2.0))


@pytest.mark.parametrize(
    "slip",
    [
        lambda x: x + torch.ones(3),
        lambda x: (x * 2).detach().numpy(),
        lambda x: np.asarray(x.detach()),
        lambda x: torch.ones(3)[x.long()],
        lambda x: torch.zeros(()).add_(x.sum()),
        lambda x: torch.nn.Linear(3, 1)(x),
        lambda x: torch.rand(3, device=x.device, generator=torch.Generator()),
        lambda x: torch.rand(3, generator=torch.Generator(x.device)),
        lambda x: Careless.apply(x).sum().backward(),
    ],
)
def test_the_simulated_card_refuses_what_a_real_one_does(slip):
    with nullcontext() if torch.cuda.is_available() else simulated_card():
        x = torch.ones(3, device="cuda", requires_grad=True)
        with pytest.raises((RuntimeError, TypeError), match="device"):
            slip(x)
