"""Every exact formula against enumeration, every identity, and every bound called valid."""

import itertools
import math

import brute
import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

import ratlib
from ratlib import MDP, decompose, measure, rationality, sharp_bound
from ratlib.theory import bounds, complexity, distances
from ratlib.theory.constants import constants

READINGS = pytest.mark.parametrize("reading", rationality.REFERENCES)
LINE = np.abs(np.subtract.outer(np.arange(50.0), np.arange(50.0)))
SLACK = 1e-9


def case_of(seed, count=6, **options):
    rng, deploy, train, policy = brute.random_case(seed, **options)
    episodes = brute.draw(rng, train, policy, count)
    return rng, deploy, train, (policy, deploy.mdp, train.mdp, episodes)


def dual_w1(difference, metric):
    """The largest difference in the mean of a 1-Lipschitz function."""
    eye = np.eye(len(metric))
    rows = (eye[:, None] - eye).reshape(-1, len(metric))
    return -optimize.linprog(-difference, rows, metric.ravel()).fun


@pytest.mark.parametrize("seed", range(10))
def test_distances(seed):
    mu, nu = np.random.default_rng(seed).dirichlet(np.ones(6), 2)
    line, tv = LINE[:6, :6], distances.total_variation(mu, nu)
    w1 = stats.wasserstein_distance(range(6), range(6), mu, nu)
    assert distances.wasserstein(mu, nu, line) == approx(w1) == distances.moved(mu - nu, line)
    assert distances.wasserstein(mu, nu, 1 - np.eye(6)) == approx(tv)
    assert distances.ipm(mu, nu, list(itertools.product((0, 1), repeat=6))) == approx(tv)
    assert distances.kl_divergence(mu, nu) == approx(stats.entropy(mu, nu))
    assert tv <= math.sqrt(distances.kl_divergence(mu, nu) / 2)


def test_distances_by_hand(monkeypatch):
    fifths = np.array([1, 1, 1, 1, 1, 0], np.float32) / 5
    assert distances.wasserstein(fifths, [0] + [0.2] * 5, LINE[:6, :6]) == approx(1)
    assert distances.wasserstein([1, 0, 0], [0.75, 0, 0.25], LINE[:3, :3], order=2) == approx(1)
    assert distances.kl_divergence([0.5, 0.5], [1, 0]) == math.inf
    low = np.repeat([0.04, 0], 25)
    assert distances.wasserstein(low, low[::-1], LINE) == approx(25)
    monkeypatch.setattr(distances, "MAX_PIVOTS", 2)
    with pytest.raises(ValueError, match="did not reach"):
        distances.wasserstein(low, low[::-1], LINE)


@pytest.mark.parametrize("mu", [[0, 0], [1.5, -0.5], [np.nan, 1], [1]])
def test_bad_masses_are_refused(mu):
    with pytest.raises(ValueError, match="mu"):
        distances.wasserstein(mu, [0.5, 0.5], LINE[:2, :2])


@pytest.mark.parametrize("name", distances.METRICS)
def test_state_metrics_are_metrics(cliff, lake, name):
    for mdp in (cliff, lake):
        d = distances.state_metric(name, mdp)
        assert (d == d.T).all() and ((d == 0) == np.eye(len(d))).all()
        assert (d[:, None] <= d[..., None] + d[None]).all()
    d = distances.state_metric(name, cliff)
    assert (d[36, 34], d[35, 48]) == ({"discrete": 1, "path": 1, "coordinate": 11}[name], 1)
    with pytest.raises(ValueError, match="triangle"):
        distances.state_metric(LINE[:49, :49] ** 2, cliff)


@READINGS
@pytest.mark.parametrize("seed", range(25))
def test_suprema_and_complexity_against_enumeration(seed, reading):
    rng, deploy, train, case = case_of(seed)
    policy, *_, episodes = case
    q, rules, states = brute.reference(deploy, train, reading)[0], train.rules(), np.arange(train.n)
    f, f_deploy = q[:, states, rules], deploy.q()[:, states, rules]  # (H, rules, S)
    trained = (f * train.where(policy)[:, None]).sum(2)
    parts = decompose(*case, reading)
    extrinsic = np.abs((f_deploy * deploy.where(policy)[:, None]).sum(2) - trained).max(1)
    intrinsic = np.abs(trained - (f * brute.frequencies(train, episodes)[:, None]).sum(2)).max(1)
    assert (parts.extrinsic, parts.intrinsic) == approx(
        (extrinsic.sum(), intrinsic.sum()), abs=SLACK
    )
    assert measure(*case, reading).gap <= 2 * (parts.extrinsic + parts.intrinsic) + SLACK

    signs = np.array(list(itertools.product((-1, 1), repeat=6)))
    values = [
        np.array([f[h, :, e[h]] if h < len(e) else 0 * f[h, :, 0] for e in episodes])
        for h in range(len(f))
    ]
    exact = [(signs @ v).max(1).mean() / 6 for v in values]
    assert complexity.rademacher(*case[1:], reading) == approx(exact, abs=SLACK)
    few = sum((signs @ v[:, ::3]).max(1).mean() / 6 for v in values)
    estimate = complexity.rademacher_of_class(rules[::3], *case[1:], rng, reading)
    assert abs(estimate.value - few) <= 4 * estimate.standard_error + SLACK


def test_mean_walk_for_large_counts():
    for n in (101, 5000):
        exact = n * math.comb(n - 1, (n - 1) // 2) / 2 ** (n - 1)
        assert complexity.mean_walk(np.array(n)) == approx(exact, rel=1e-10)


@pytest.mark.parametrize("seed", range(20))
def test_constants_against_enumeration(seed):
    rng, deploy, train, case = case_of(seed)
    points = rng.random(train.n + 1)
    metric = np.abs(points[:, None] - points)
    c, live = constants(*case, metric=metric), np.flatnonzero(ratlib.solve.reachable(*case[1:3]))
    inner = live[live < train.n]
    kernel = max(dual_w1(d, metric) for d in (deploy.p - train.p)[inner].reshape(-1, train.n + 1))
    apart = [
        dual_w1(np.append(d, -d.sum()), metric)
        for d in deploy.where(case[0]) - train.where(case[0])
    ]
    assert (c.kernel_distance, c.start_distance) == approx((kernel, apart[0]), abs=1e-7)
    assert c.transition_lipschitz * kernel == approx(np.diff(apart).max(initial=0), abs=1e-7)
    assert c.reward_shift == approx(np.abs(deploy.r - train.r)[inner].max())

    q = brute.reference(deploy, train, "deployment")[0]
    f = np.pad(q[:, np.arange(train.n), train.rules()], ((0, 0), (0, 0), (0, 1)))
    slopes = [
        np.abs(f[..., s] - f[..., t]).max() / metric[s, t]
        for s, t in itertools.combinations(live, 2)
    ]
    assert c.value_lipschitz == approx(max(slopes, default=0))
    assert c.policy_lipschitz[0] <= c.policy_lipschitz[1] + SLACK
    for _ in range(10):
        one = brute.random_rows(rng, *q.shape)
        other = one + rng.random() * (brute.random_rows(rng, *q.shape) - one)
        moved = np.abs(
            (f[..., :-1] * (train.where(one) - train.where(other))[:, None]).sum(2)
        ).max()
        assert moved <= c.policy_lipschitz[1] * np.abs(one - other).sum(2).max() / 2 + SLACK


@READINGS
@pytest.mark.parametrize("same_rewards", [False, True])
@pytest.mark.parametrize("seed", range(30))
def test_deterministic_bounds(seed, same_rewards, reading):
    rng, deploy, train, case = case_of(seed, same_rewards=same_rewards)
    c = constants(*case, reading, metric=("discrete", "path")[seed % 4 // 2])
    extrinsic, report = decompose(*case, reading).extrinsic, measure(*case, reading)
    assert ("equal rewards" in bounds.theorem_1(c).broken) != same_rewards
    for bound in (bounds.theorem_1(c), bounds.theorem_1_repaired(c)):
        assert bound.broken or extrinsic <= bound.total + SLACK
    assert not bounds.theorem_1_repaired(c).broken and report.gap <= bounds.trivial(c).total

    q, live = brute.reference(deploy, train, reading)[0], ratlib.solve.reachable(*case[1:3])[:-1]
    left = c.horizon - np.arange(1, c.horizon + 1)
    lemma_3 = left * c.value_lipschitz * c.kernel_distance + (left + 1) * c.reward_shift
    assert (np.abs(deploy.q() - q)[:, live].max((1, 2)) <= lemma_3 + SLACK).all()

    # Corollary 4's deterministic core, Corollary 5's new term, and Corollary 6 for a fixed walker
    rough = ratlib.value_metric(q + rng.uniform(-0.1, 0.1, q.shape), case[3], case[0])
    intrinsic = decompose(*case, reading).intrinsic
    extra = bounds.corollary_4_repaired(c, 0.1).terms["approximation"]
    assert abs(report.expected_risk - rough) <= 2 * (extrinsic + intrinsic) + extra + SLACK
    shifted = deploy.mdp.with_reward_shift(rng.choice([-0.3, 0.3], q.shape[1:]))
    change = abs(rationality.expected_risk(case[0], shifted) - report.expected_risk)
    assert change <= bounds.corollary_5_repaired(c, 0.3).terms["new rewards"] + SLACK
    limit = rationality.asymptotic_gap(
        *case[:3], reading, behaviour=brute.random_rows(rng, *q.shape)
    )
    assert limit <= bounds.corollary_6_repaired(c).total + SLACK


def test_the_papers_formulas_by_hand():
    from ratlib.theory.constants import Constants

    c = Constants(3, 4, 50, 0.5, 0.1, 2, 1.5, (0, 7), 0.25, (-1, 4), 0.6, 1.0, False, True)
    root = math.sqrt(math.log(12 / 0.05) / 100)
    main = 12 * 0.5 + 90 * 0.1 + 42 * math.sqrt(2 * math.log(4)) + 2.4 + 54 * root
    repaired = 6 + 30 * 0.1 + 12 * 0.25 + 42 + 2.4 + 54 * 5 * root
    assert bounds.theorem_3(c).total == approx(main)
    assert bounds.theorem_3_repaired(c).total == approx(repaired)
    assert bounds.corollary_4(c, 0.5).total == approx(main + 3)
    assert bounds.corollary_5(c, 0.5).total == approx(main + 6)
    assert bounds.corollary_6(c).total == approx(main - 54 * root)
    assert bounds.corollary_6_repaired(c).total == approx(6 + 3 + 3 + 42)
    assert bounds.theorem_3(c).broken == (
        *("equal rewards", "rewards in [0, 1]"),
        *("Assumption 1", "Assumption 5", "a uniform first policy"),
    )
    assert bounds.theorem_3_repaired(c).broken == ("Assumption 1",)


def test_counterexamples_break_the_papers_form_and_not_the_repair():
    bandit = MDP([[[1], [1]]], [[1, 0]], [1], 1)
    case = [1], bandit, bandit.with_slip(0.2), [[0]] * 5000
    c = constants(*case)
    assert bounds.theorem_1(c).total == 0 and bounds.theorem_1_repaired(c).total == approx(0.1)
    assert bounds.theorem_3(c).total < measure(*case).gap <= bounds.theorem_3_repaired(c).total

    spreading = MDP(np.eye(3)[[0, 2, 2], None], [[0], [0], [1]], [1, 0, 0], 2)
    metric = LINE[np.ix_([0, 1, 3], [0, 1, 3])]
    c = constants([0] * 3, spreading.with_initial([0, 1, 0]), spreading, [[0, 0]], metric=metric)
    assert bounds.theorem_1(c).broken == ("Assumption 3",) and bounds.theorem_1(c).total == math.inf


@pytest.mark.parametrize("seed", range(12))
def test_policy_drift_lemmas(seed):
    """Lemmas 7 and 4, for small random steps away from the uniform policy."""
    rng, deploy, train, case = case_of(seed)
    policies = [np.full(case[0].shape, 1 / train.a)]
    for _ in range(5):
        policies.append(0.9 * policies[-1] + 0.1 * brute.random_rows(rng, *case[0].shape))
    c = constants(*case, behaviour=policies)
    kl = max(stats.entropy(b, a, axis=2).max() for a, b in itertools.pairwise(policies))
    assert c.kl_step == approx(kl) and c.starts_uniform
    for t, policy in enumerate(policies):
        apart = np.abs(case[0] - policy).sum(2).max() / 2
        assert apart <= math.sqrt(math.log(train.a) / 2) + t * math.sqrt(kl / 2)
    f = brute.reference(deploy, train, "deployment")[0][:, np.arange(train.n), train.rules()]
    away = train.where(case[0]) - np.mean([train.where(p) for p in policies], axis=0)
    assert np.abs((f * away[:, None]).sum(2)).max() <= c.policy_lipschitz[1] + SLACK


@READINGS
@pytest.mark.parametrize("seed", range(25))
def test_the_exact_split_against_enumeration(seed, reading):
    rng, deploy, train, case = case_of(seed)
    policy, report = case[0], measure(*case, reading)
    loss = (policy * brute.reference(deploy, train, reading)[1]).sum(2)

    def law(player):
        paths, chances = zip(*train.paths(player), strict=True)
        sums = np.array([loss[range(len(path)), path].sum() for path in paths])
        mean = sums @ chances
        return mean, (sums - mean) ** 2 @ chances, np.ptp(sums)

    players = [brute.random_rows(rng, *policy.shape) for _ in range(3)]
    bound = sharp_bound(*case, reference=reading, behaviour=players, log_class_size=2)
    own, variance, span = law(policy)
    theirs, their_variance, _ = np.mean([law(player) for player in players], axis=0)
    parts = {
        "shift": report.expected_risk - own,
        "drift": own - theirs,
        "noise": theirs - report.empirical_risk,
    }
    assert bound.exact == approx(parts, abs=SLACK) and bound.gap == approx(report.gap, abs=SLACK)
    assert abs(parts["shift"]) <= bound.shift + SLACK and abs(parts["drift"]) <= bound.drift + SLACK

    widest, level = law(np.full(policy.shape, 1 / train.a))[2], math.log(2 * 4 / 0.05) + 2
    freedman = math.sqrt(2 * max(12 * their_variance, widest**2) * level) + 2 * widest * level / 3
    assert bound.noise == approx(freedman / 6, abs=1e-6)
    bernstein = math.sqrt(12 * variance * math.log(40)) + 2 * span * math.log(40) / 3
    alone = sharp_bound(*case, reference=reading)
    assert (alone.noise, alone.drift) == approx((bernstein / 6, 0), abs=1e-6) and not alone.broken


@pytest.mark.parametrize("seed", [1, 2, 3, 6])
def test_coverage_for_independent_episodes(seed):
    rng, deploy, train, case = case_of(seed, same_rewards=seed == 2)
    failures = np.zeros(3)
    for _ in range(40):
        drawn = (*case[:3], brute.draw(rng, train, case[0], 60))
        c, sharp = constants(*drawn), sharp_bound(*drawn, 0.2)
        failures += [
            decompose(*drawn).intrinsic > bounds.theorem_2_repaired(c, 0.2).total,
            sharp.gap > bounds.theorem_3_repaired(c, 0.2).total,
            abs(sharp.exact["noise"]) > sharp.noise + SLACK,
        ]
    assert (failures <= 0.2 * 40).all()


@pytest.mark.parametrize("seed", [1, 2, 7])
def test_coverage_for_a_learner_whose_policy_is_picked_to_maximise_the_noise(seed):
    rng, deploy, train, (policy, *worlds, _) = case_of(seed)
    rules, failures = train.rules()[:8], 0
    for _ in range(15):
        players, episodes = [], []
        for _ in range(4):  # Each block's policy depends on the last episode.
            rule = rules[sum(episodes[-1]) % len(rules)] if episodes else rules[0]
            players.append(
                np.broadcast_to(0.8 * np.eye(train.a)[rule] + 0.2 / train.a, policy.shape)
            )
            episodes += brute.draw(rng, train, players[-1], 25)
        options = {"behaviour": players, "log_class_size": math.log(len(rules))}
        found = [sharp_bound(rule, *worlds, episodes, 0.2, **options) for rule in rules]
        failures += any(abs(b.exact["noise"]) > b.noise + SLACK for b in found)
    assert failures <= 0.2 * 15


def test_episodes_that_the_model_cannot_produce_are_flagged(cliff):
    for episodes in ([[36, 24]], [[36] + [0] * 99], [[0] * 100]):
        assert sharp_bound(np.zeros(48), cliff, cliff, episodes).broken
    assert not sharp_bound(np.zeros(48), cliff, cliff, [[36, 24, 12] + [0] * 97]).broken


@pytest.mark.parametrize(
    "options",
    [{"delta": 0}, {"delta": 1}, {"log_class_size": 3}, {"behaviour": [np.zeros(48)] * 2}],
)
def test_bad_arguments_to_the_sharp_bound(cliff, options):
    with pytest.raises(ValueError, match="delta|behaviour"):
        sharp_bound(np.zeros(48), cliff, cliff, [[36]], **options)
