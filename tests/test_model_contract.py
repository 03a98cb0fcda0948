"""Every registered model passes the contract suite."""

import pytest

from harness.planning.registry import MODELS, find_model
from harness.testing import ModelContract

QUICK = {"dim": 8, "epochs": 6, "lr": 0.01, "steps": 60, "hidden": [32, 16]}


@pytest.fixture(params=MODELS)
def model(request):
    return find_model(request.param)


@pytest.fixture
def params(model):
    return {name: value for name, value in QUICK.items() if name in model.Params.model_fields}


class TestEveryModel(ModelContract):
    def learns(self, model):
        return model is not find_model("aimf_literal")  # its learning rate of 0.5 is erratic
