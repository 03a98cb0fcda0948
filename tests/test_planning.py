from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.config.sweep import Resources
from harness.errors import InputError
from harness.planning.fits import Fit
from harness.planning.scheduler import Scheduler
from harness.planning.trials import Node
from tests.builders import make_fit, synthetic, write_sweep


def sweep_fits(repeats, **sizes):
    data = synthetic()
    firsts = [make_fit(data, "gmf", lr=lr) for lr in (0.1, 0.2)]
    firsts += [make_fit(data, "popularity"), *(make_fit(data, "ifdnamf", depth=d) for d in (1, 2))]
    recipes = [replace(first.recipe, **sizes) for first in firsts]
    return [Fit(recipe, repeat) for recipe in recipes for repeat in range(repeats)]


def drain(scheduler, *nodes):
    trials = []
    while not scheduler.finished:
        trials.append(scheduler.next_trial(nodes))
        scheduler.ended(trials[-1])
    return trials


@given(st.integers(1, 45), st.integers(1, 70), st.integers(0, 3), st.none() | st.integers(1, 6))
def test_each_missing_fit_is_in_one_cohort_of_its_own_shape(repeats, cpus, gpus, size):
    fits = sweep_fits(repeats)
    done = {fit.id for fit in fits[::7]}
    trials = drain(Scheduler(fits, done, Resources(cohort_size=size)), Node(cpus + gpus, gpus))
    assert sorted(f.id for t in trials for f in t.fits) == sorted({f.id for f in fits} - done)
    for trial in trials:
        for cohort in trial.cohorts:
            assert len({fit.recipe.shape for fit in cohort.fits}) == 1
            assert (trial.device == "cuda") == (gpus > 0 and cohort.recipe.stacks)
            assert not (size and cohort.recipe.stacks) or len(cohort.fits) <= cohort.width == size


def test_work_goes_in_waves_of_repeats_longest_first():
    trials = drain(Scheduler(sweep_fits(8, interactions=10_000), (), Resources()), Node(2))
    order = ["IFDNAMF", "IFDNAMF", "GMF", "GMF", "Popularity"]
    assert [trial.fits[0].recipe.label for trial in trials] == order * 2
    assert [{fit.repeat // 4 for fit in trial.fits} for trial in trials] == [{0}] * 5 + [{1}] * 5
    assert {fit.recipe.params.lr for fit in trials[2].fits} == {0.1, 0.2}


def test_only_long_work_is_compiled_and_a_resumed_run_decides_alike():
    def modes(repeats, left):
        fits = [Fit(sweep_fits(1)[-1].recipe, repeat) for repeat in range(repeats)]
        scheduler = Scheduler(fits, {fit.id for fit in fits[left:]}, Resources())
        return {trial.cohorts[0].compile for trial in drain(scheduler, Node(2))}

    assert modes(2, left=2) == {False}
    assert modes(500, left=500) == modes(500, left=2) == {"auto"}


def lanes(node, **sizes):
    trials = drain(Scheduler(sweep_fits(8, **sizes), (), Resources()), node)
    return max(len(trial.fits) for trial in trials if trial.fits[0].recipe.label == "IFDNAMF")


def test_cohorts_shrink_for_many_cores_little_memory_and_long_fits():
    assert lanes(Node(2)) == 4
    assert lanes(Node(16)) == 2
    assert lanes(Node(2, memory=6e9), model_bytes=1e9) == 2
    assert lanes(Node(2), interactions=3_000_000) == 1


def take(scheduler, *nodes):
    return list(iter(lambda: scheduler.next_trial(nodes), None))


def test_every_device_gets_work_and_so_does_a_node_that_joins():
    scheduler = Scheduler(sweep_fits(400, interactions=100_000, row_seconds=1e-6), (), Resources())
    assert [trial.device for trial in take(scheduler, Node(2))] == ["cpu"] * 3  # one waits
    joined = take(scheduler, Node(2), Node(4, gpus=2))
    assert [trial.device for trial in joined] == ["cuda"] * 3 + ["cpu"] * 2
    assert {fit.recipe.label for trial in joined[3:] for fit in trial.fits} == {"Popularity"}


def test_resources_limit_the_work_and_more_than_this_machine_has_are_refused(tmp_path):
    fits, node = sweep_fits(400, interactions=100_000, row_seconds=1e-6), Node(8, gpus=2)
    limited = take(Scheduler(fits, (), Resources(cpus=3, gpus=1)), node)
    assert [trial.device for trial in limited] == ["cuda", "cpu", "cpu"]
    for key in ("cpus", "gpus"):
        with pytest.raises(InputError, match=f"resources.{key} is 9999"):
            harness.run_sweep(write_sweep(tmp_path, resources={key: 9999}), dry_run=True)


@pytest.mark.parametrize("node", [Node(2), Node(2, gpus=1)])
@pytest.mark.parametrize("place", [2, 17], ids=["stacked", "plain"])
def test_only_the_fit_that_takes_its_worker_down_is_given_up(node, place):
    fits = sweep_fits(8)
    deadly, finished, lost = fits[place], set(), []
    scheduler = Scheduler(fits, (), Resources())
    while trial := scheduler.next_trial([node]):
        before = trial.fits[: trial.fits.index(deadly)] if deadly in trial.fits else trial.fits
        finished.update(before)
        lost += scheduler.lost(trial, {fit.id for fit in before})
    assert (lost, finished) == ([deadly], set(fits) - {deadly})


def test_a_lost_stack_is_first_tried_again_as_it_was():
    scheduler = Scheduler(sweep_fits(8), (), Resources(cohort_size=4))
    first = scheduler.next_trial([Node(1)])
    assert scheduler.lost(first, {first.fits[0].id}) == []
    assert scheduler.next_trial([Node(1)]).cohorts == first.cohorts
