import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.multitest import multipletests

from harness.reports.statistics import ALPHA, Bootstrap, CorrectedT, anova, holm

SIMULATIONS = 1000
USERS = 200

# The spread of a paired difference: by user, by repeat, and by user within a repeat.
NOISES = {
    "users": (1.0, 0.0, 0.3),
    "repeats": (0.1, 0.3, 0.3),
    "neither": (0.0, 0.0, 1.0),
    "all": (0.5, 0.1, 1.0),
    "hardest for few repeats": (1.0, 0.3, 0.3),
}


def estimate_of(method, values):
    return method.estimate(method.score(values, np.ones_like(values)))


def bootstrap_rates(repeats, noise):
    """The shares of simulations that reject: with no difference, and with 4 standard errors."""
    rng, method = np.random.default_rng(1), Bootstrap(USERS)
    shapes = [(1, USERS), (repeats, 1), (repeats, USERS)]
    error = np.sqrt(sum(sd**2 / np.prod(shape) for sd, shape in zip(noise, shapes, strict=True)))
    rejected = []
    for _ in range(SIMULATIONS):
        values = sum(rng.normal(0, sd, shape) for sd, shape in zip(noise, shapes, strict=True))
        rejected.append([estimate_of(method, values + d).p < ALPHA for d in (0, 4 * error)])
    return np.mean(rejected, axis=0)


def corrected_t_rates(repeats):
    """Each simulation draws a data set of paired differences, and tests on random fifths of it."""
    rng, method, rows, tested = np.random.default_rng(1), CorrectedT(1 / 4), 500, 100
    error = np.sqrt(1 / rows + (1 / tested - 1 / rows) / repeats)
    rejected = []
    for _ in range(SIMULATIONS):
        values = rng.permuted(np.tile(rng.normal(size=rows), (repeats, 1)), axis=1)[:, :tested]
        rejected.append([estimate_of(method, values + d).p < ALPHA for d in (0, 4 * error)])
    return np.mean(rejected, axis=0)


@pytest.mark.parametrize("noise", NOISES)
def test_the_bootstrap_rarely_errs_and_finds_a_planted_difference(noise):
    false_alarms, power = bootstrap_rates(20, NOISES[noise])
    assert false_alarms <= 0.07
    assert power >= 0.80


def test_the_corrected_t_test_rarely_errs_and_finds_a_planted_difference():
    false_alarms, power = corrected_t_rates(20)
    assert false_alarms <= 0.07
    assert power >= 0.80


def test_the_corrected_t_test_follows_nadeau_and_bengios_formula():
    differences = np.array([0.03, 0.01, -0.01, 0.04, 0.02])
    t = differences.mean() / np.sqrt((1 / 5 + 1 / 4) * differences.var(ddof=1))
    estimate = estimate_of(CorrectedT(1 / 4), differences[:, None])
    assert estimate.p == pytest.approx(2 * stats.t.sf(t, 4))
    assert estimate.high == pytest.approx(differences.mean() * (1 + 2.776445 / t))


def test_the_interval_does_not_shrink_with_repeats_of_the_same_users():
    users = np.random.default_rng(0).normal(size=400)
    estimate = estimate_of(Bootstrap(400), np.tile(users, (20, 1)))
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * users.std() / 20, rel=0.07)


def test_the_bootstrap_pools_rows_and_resamples_whole_users():
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 50, 300).astype(float)
    sums = counts * rng.gamma(4, size=300)
    method = Bootstrap(300)
    estimate = method.estimate(method.score(sums[None], counts[None]).root())
    reference = stats.bootstrap(
        (sums, counts),
        lambda s, c: np.sqrt(s.sum() / c.sum()),
        paired=True,
        n_resamples=3000,
        random_state=0,
    )
    assert estimate.mean == pytest.approx(np.sqrt(sums.sum() / counts.sum()))
    assert estimate.high - estimate.mean == pytest.approx(1.97 * reference.standard_error, rel=0.1)


@pytest.mark.parametrize("method", [Bootstrap(30), CorrectedT(0.25)])
def test_without_variance_there_is_no_interval_and_no_test(method):
    estimate = estimate_of(method, np.full((5, 30), 0.63))
    assert estimate.mean == pytest.approx(0.63)
    assert np.isnan([estimate.low, estimate.high, estimate.p]).all()


def test_holms_adjustment_counts_the_tests_that_could_not_be_made():
    adjusted = holm([0.04, 0.01, np.nan, 0.03])
    assert adjusted == pytest.approx([0.09, 0.04, np.nan, 0.09], nan_ok=True)


def test_holms_adjustment_matches_statsmodels():
    p_values = (np.random.default_rng(0).random(40) ** 4).round(3).tolist()
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
    assert not len(holm([]))


@pytest.mark.parametrize("shape", [(20, 2), (5, 7)])
def test_the_anova_matches_statsmodels(shape):
    table = np.random.default_rng(0).normal(size=shape) + 0.3 * np.arange(shape[1])
    repeats, models = np.indices(shape).reshape(2, -1)
    data = pd.DataFrame({"y": table.ravel(), "repeats": repeats, "models": models})
    expected = anova_lm(ols("y ~ C(models) + C(repeats)", data).fit())
    found = [[effect.freedom, effect.f, effect.p] for effect in anova(table)]
    assert found == pytest.approx(expected[["df", "F", "PR(>F)"]].to_numpy()[:2])


def test_the_anova_of_two_models_has_the_papers_critical_values_and_the_paired_t():
    table = np.random.default_rng(0).normal(size=(20, 2))
    models, repeats = anova(table)
    assert (round(models.critical, 5), round(repeats.critical, 6)) == (4.38075, 2.168252)
    assert models.f == pytest.approx(stats.ttest_rel(*table.T).statistic ** 2)


def test_the_anova_needs_two_repeats_and_some_residual():
    assert anova(np.array([[0.1, 0.2]])) == []
    assert anova(np.array([[0.1, 0.2], [0.3, 0.4]])) == []
