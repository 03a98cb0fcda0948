"""What the display shows of the events that Ray's driver relays."""

import pickle
from multiprocessing import Pipe

from harness.cli.progress import Display
from harness.cluster import session
from harness.engine.trainer import Position
from harness.fitting.outcomes import Progress
from harness.running.run import Run
from tests.builders import write_sweep


def test_a_lost_worker_s_epoch_is_not_shown_until_the_retry_reports(tmp_path, monkeypatch):
    sweep = write_sweep(tmp_path, models=["gmf"], repeats=1)
    run = Run.prepare(sweep, tmp_path / "run", None, {}, demo=False)
    ours, theirs = Pipe()

    def epoch(number):
        progress = Progress(Position(number, False), {run.plan.fits[0].id: (10, 1.0)})
        return "events", "trial", pickle.dumps([progress])

    for message in [
        ("ask", "trial", [{"CPU": 1, "memory": 1e10}]),
        ("started", "trial", None),
        epoch(7),
        ("lost", "trial", None),
        epoch(1),
        ("ended", "trial", "its node died"),
        ("ask", "next", []),
    ]:
        theirs.send(message)
    shown = []
    monkeypatch.setattr(Display, "refresh", lambda self: shown.append(self.doing()))
    monkeypatch.setattr(session, "run_on_ray", lambda work, *_: session._serve(ours, work, False))

    (error,) = run.execute(False, Display)["error"]
    assert error == "its worker was lost on every try: its node died"
    assert shown == [[], ["gmf on synthetic: epoch 7"], [], ["gmf on synthetic: epoch 1"], [], []]
