"""The built-in models by name. A model's module is imported only when a sweep lists it."""

from pathlib import Path
from pkgutil import resolve_name

from harness.baselines.outside import Outside
from harness.contract import Model
from harness.errors import InputError, suggest
from harness.planning.own_models import load_own_model

OUTSIDE = "outside"  # another tool's lists, so it is not among the models that train
MODELS = {
    "aimf": "harness.models.aimf:AIMF",
    "aimf_literal": "harness.models.aimf:AIMFLiteral",
    "aimf_ms": "harness.models.aimf:AIMFMS",
    "aimf_sm": "harness.models.aimf:AIMFSM",
    "aimf_ss": "harness.models.aimf:AIMFSS",
    "bayesian_fm": "harness.baselines.bayesian_fm:BayesianFM",
    "bias": "harness.baselines.surprise_models:Bias",
    "bpr": "harness.baselines.bpr:BPR",
    "concat": "harness.models.concat:Concat",
    "deephamf": "harness.baselines.deephamf:DeepHAMF",
    "dnnmf": "harness.baselines.dnnmf:DNNMF",
    "ease": "harness.baselines.ease:EASE",
    "gfcf": "harness.baselines.gfcf:GFCF",
    "gmf": "harness.baselines.gmf:GMF",
    "gmf_mlp": "harness.models.gmf_mlp:GMFMLP",
    "gru4rec": "harness.baselines.gru4rec:GRU4Rec",
    "ials": "harness.baselines.ials:IALS",
    "ials_scaled": "harness.baselines.ials_scaled:IALSScaled",
    "ifdnamf": "harness.models.ifdnamf:IFDNAMF",
    "itemknn": "harness.baselines.itemknn:ItemKNN",
    "lightgcn": "harness.baselines.lightgcn:LightGCN",
    "markov": "harness.baselines.markov:Markov",
    "mean": "harness.baselines.mean:Mean",
    "mf": "harness.baselines.mf:MF",
    "multvae": "harness.baselines.multvae:MultVAE",
    "neumf": "harness.baselines.neumf:NeuMF",
    "nmf": "harness.baselines.surprise_models:NMF",
    "popularity": "harness.baselines.popularity:Popularity",
    "pure_svd": "harness.baselines.pure_svd:PureSVD",
    "rp3beta": "harness.baselines.rp3beta:RP3Beta",
    "sasrec": "harness.baselines.sasrec:SASRec",
    "slim": "harness.baselines.slim:SLIM",
    "sum_pooling": "harness.models.sum_pooling:SumPooling",
    "svd": "harness.baselines.svd:SVD",
    "svdpp": "harness.baselines.svd:SVDpp",
    "userknn": "harness.baselines.userknn:UserKNN",
}


def find_model(name: str, where: str = "models", folder: Path = Path()) -> type[Model]:
    """A built-in model, or a user's own: `file.py:Class`, from `folder`, or `module:Class`."""
    if ":" in name:
        return load_own_model(name, folder, where)
    if name == OUTSIDE:
        return Outside
    if name not in MODELS:
        own = "For a model of your own, write path/to/file.py:Class."
        raise InputError(
            f"{where}: unknown model '{name}'. {suggest(name, [*MODELS, OUTSIDE])} {own}"
        )
    return resolve_name(MODELS[name])
