"""What the display and the summary show."""

import pickle
from multiprocessing import Pipe

from harness import run
from harness.cli.progress import Display
from harness.cluster import session
from harness.cluster.membership import Membership
from harness.engine.trainer import Position
from harness.fitting.outcomes import Progress
from harness.running.run import Run
from tests.builders import run_without_ray, write_sweep


def test_the_stage_is_shown_and_a_lost_worker_s_is_not(tmp_path, monkeypatch):
    sweep = write_sweep(tmp_path, models=["gmf"], repeats=1)
    prepared = Run.prepare(sweep, tmp_path / "run", None, {}, demo=False)
    (ours, theirs), nodes = Pipe(), [{"CPU": 1, "memory": 1e10, "problems": []}]

    for name, (epoch, tested) in enumerate([(7, None), (1, None), (0, 0.25)]):
        busy = {prepared.plan.fits[0].id: (10, 1.0)}
        theirs.send(("ask", name, nodes))
        theirs.send(
            ("events", name, [pickle.dumps(Progress(Position(epoch, False), busy, {}, tested))])
        )
        theirs.send(("lost", name, "Failure # 1\nIts node has died."))
    theirs.send(("ask", "last", nodes))
    shown = []
    monkeypatch.setattr(Display, "refresh", lambda self: shown.append("".join(self.doing())))
    monkeypatch.setattr(session, "run_on_ray", lambda s, *_: session._serve(ours, s, Membership()))

    (error,) = prepared.execute(False, Display)["error"]
    assert error == "its worker was lost on every try. Ray says: Its node has died"
    stages = [line.removeprefix("gmf on synthetic: ") for line in shown]
    assert stages == ["", "epoch 7", "", "", "epoch 1", "", "", "test, 25%", "", ""]


def summary(tmp_path, capsys, **keys):
    sweep, out = write_sweep(tmp_path, repeats=1, **keys), tmp_path / "run"
    run_without_ray(sweep, out)
    assert run.main([str(sweep), "--out", str(out), "--no-report"]) == 0
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_the_summary_leads_with_the_selected_kind_and_labels_sampled_metrics(tmp_path, capsys):
    protocol = {"task": "ranking", "candidates": 20, "select": "full_hr@10", "metrics": "hr"}
    lines = summary(tmp_path, capsys, models=["popularity"], protocol=protocol)
    assert "Means on synthetic, over 60 test users." in lines  # it has nothing to select
    assert lines[lines.index("sampled") + 1] == "model fits full_hr@10 hr@10"


def test_a_fit_at_its_limit_is_still_improving_only_if_its_last_epoch_was_best(tmp_path, capsys):
    models = [{"name": "gmf", "params": {"dim": 8, "lr": 1e-30}}]  # every epoch scores the same
    lines = summary(tmp_path, capsys, models=models, grid={"epochs": [1, 3]})
    assert "Fits that were still improving at their limit of epochs: 1." in lines
    assert any("test users. Models were selected on" in line for line in lines)
