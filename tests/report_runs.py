"""Run folders of made-up fits, with effects that a test plants. Nothing is trained."""

import json
from itertools import combinations, product

import numpy as np

from harness.config.sweep import Sweep
from harness.metrics import Evidence
from harness.metrics.evidence import LIST_LENGTH, count_shown
from harness.store.folder import RunFolder
from harness.store.manifest import DatasetRecord, Manifest, SettingRecord, describe_machine
from harness.store.result import FitResult
from harness.system.digests import digest

ITEMS = 3000
_FLAT = {"popularity", "mean"}  # these have no parameters and no curve
_FIELDS = {"user": ["id", "gender", "age", "occupation", "zip"], "item": ["id", "title", "genres"]}


def make_run(path, skills, task="ranking", users=200, protocol=None, edit=None, **keys):
    """`skills` maps each label to about -1 to 1, or to a function of the grid's point.

    A label's first word is its model's name. `edit(fit, setting, repeat)` may replace a fit, or
    return None to leave it missing.
    """
    usual = {"split": "latest", "candidates": 99} if task == "ranking" else {"split": "random"}
    sweep = {
        "name": "made-up",
        "protocol": {"task": task} | usual | (protocol or {}),
        "datasets": ["toy"],
        "models": [{"name": label.split()[0], "label": label} for label in skills],
        "repeats": 5,
    }
    sweep = Sweep.model_validate(sweep | keys)
    folder, settings, machine = RunFolder(path), [], describe_machine()
    for data, model in product(sweep.datasets, sweep.models):
        grid = {} if model.name in _FLAT else sweep.grid
        for values in product(*grid.values()):
            point, skill = dict(zip(grid, values, strict=True)), skills[model.label]
            setting = SettingRecord(
                dataset=data.name,
                model=model.label,
                model_name=model.name,
                params={} if model.name in _FLAT else {"epochs": 40, "lr": 0.001} | point,
                defaults=not point,
                reconstruction=model.name in ("deephamf", "dnnmf"),
                fit_ids=[digest(data.name, model.label, point, n) for n in range(sweep.repeats)],
            )
            settings.append(setting)
            for repeat in range(sweep.repeats):
                level = skill(point) if callable(skill) else skill
                fit = _fit(setting, repeat, sweep.protocol, users, level)
                fit.values["recipe"] = json.dumps({"versions": machine["versions"]})
                if fit := edit(fit, setting, repeat) if edit else fit:
                    folder.write_fit(fit)
    about = {"fingerprint": "0" * 24, "credit": "Made up", "synthetic": False, "notes": []}
    about |= {"tied_share": 0.4, "repeats": 12}
    sizes = {"users": users, "items": ITEMS, "interactions": 50 * users}
    invocation = {"sweep": "made-up.yaml", "set": {"repeats": sweep.repeats}, "demo": False}
    manifest = Manifest(
        sweep=sweep,
        datasets=[
            DatasetRecord(name=data.name, protocol=sweep.protocol, **about, **sizes)
            for data in sweep.datasets
        ],
        skipped_datasets={},
        settings=settings,
        provenance=machine | {"invocation": invocation},
    )
    folder.write_manifest(manifest)
    return folder


def _fit(setting, repeat, protocol, users, skill):
    people, split = np.random.default_rng(0), np.random.default_rng([1, repeat])
    own = np.random.default_rng(list(setting.fit_ids[repeat].encode()))
    activity = (5 + people.lognormal(3, 1, users)).astype(np.int32)
    ease = people.normal(size=users) + 0.5 * split.normal(size=users) + 0.2 * np.log(activity)
    ease += skill + 0.7 * own.normal(size=users)
    evidence = {"user": np.arange(users, dtype=np.int32), "activity": activity}
    arrays = {}
    if protocol.task == "ranking":
        counts = (400 * users / (20 + np.arange(ITEMS)) ** 1.3).astype(np.int32)
        evidence["item"] = (ITEMS * split.random(users) ** 3).astype(np.int32)
        evidence["item_activity"] = counts[evidence["item"]]
        behind = 1 / (1 + np.exp(ease + 1 + 0.2 * np.log1p(evidence["item_activity"])))
        for name, others in ("rank", protocol.negatives), ("full_rank", 1000 * protocol.full):
            if others:
                evidence[name] = (1 + own.binomial(others, behind)).astype(np.int32)
        if protocol.full:
            tops = (ITEMS - LIST_LENGTH) * own.random(users) ** (6 * np.exp(-2 * skill))
            lists = tops.astype(np.int32)[:, None] + np.arange(LIST_LENGTH, dtype=np.int32)
            arrays = count_shown(evidence["user"], lists, ITEMS)
            arrays |= {"catalogue.count": counts, "catalogue.users": np.array([users])}
    else:
        count = split.binomial(activity, 0.2) if protocol.split == "random" else activity // 5
        error = np.exp(-0.15 * ease)
        evidence |= {"count": count, "squared_error": count * error**2}
        evidence["absolute_error"] = 0.8 * count * error
        evidence = {name: column[count > 0] for name, column in evidence.items()}
    arrays |= {f"evidence.{name}": column for name, column in evidence.items()}
    tested = len(evidence["user"])
    values = {"known_rows": 40 * users, "test_users": tested, "cold_users": 0, "cold_items": 2}
    values |= {"test_rows": 10 * users if protocol.task == "rating" else users, "cold_rows": 3}
    values |= {"hardware": "Made-up CPU", "device": "cpu", "train_seconds": 0.01}
    values |= {"parameter_count": 1, "hit_epoch_cap": False, "still_improving": False}
    if setting.model_name not in _FLAT:
        epochs, score = (
            np.arange(1, own.integers(15, 25)),
            protocol.selected.value(Evidence(arrays)),
        )
        values |= {f"val_{protocol.select}": score + 0.003 * own.normal(), "best_epoch": 10}
        values |= {"train_seconds": 40 * np.exp(3 * skill), "parameter_count": int(1e5 * 9**skill)}
        arrays["curve.validation"] = score * (1 - 0.6 * protocol.sign * np.exp(-epochs / 3))
        arrays["curve.loss"] = 0.3 + 0.01 * own.normal() - 0.1 * skill + 0.3 / epochs
        if setting.model_name.startswith("aimf"):
            arrays["curve.step"] = 50 * epochs
    if setting.model_name == "ifdnamf":
        pairs = {side: list(combinations(fields, 2)) for side, fields in _FIELDS.items()}
        names = [f"attention/{side}/{a} × {b}" for side in pairs for a, b in pairs[side]]
        weights = [own.dirichlet(20 + 5 * np.arange(len(pairs[side]))) for side in pairs]
        arrays |= {"diagnostics.name": np.array(names), "diagnostics.value": np.hstack(weights)}
    return FitResult(setting.fit_ids[repeat], "ok", None, values, arrays)
