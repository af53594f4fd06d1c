"""Curves against the definitions, and the verdict rule against hand-worked statistics."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import ratlib
from ratlib import rationality
from ratlib._meter import COLUMNS
from ratlib.dqn import Config, train
from ratlib.experiments import _resampling, arms, paper, results, study, tables, verdicts
from ratlib.experiments._keys import key
from ratlib.experiments._summaries import SHIPPED, summarise
from ratlib.experiments.curves import curves, with_gaps, worlds
from ratlib.theory.complexity import rademacher

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("env", ["CliffWalking-v1", "Taxi-v4", "FrozenLake-v1"])
def test_curves_equal_the_definitions_at_every_snapshot(env):
    config = Config(
        env, 0.2, 50, variant="domain_randomisation", slip_levels=2, horizon=40, warmup_steps=50
    )
    run, (deploy, world), singles = train(config), worlds(config), []
    assert run.snapshot_episodes.tolist() == [20, 40, 50]
    for row, q in zip(curves(run).itertuples(), run.q_tables, strict=True):
        policy, episodes = ratlib.greedy(q), run.episodes[: row.episode]
        for reference in rationality.REFERENCES:
            report = ratlib.measure(policy, deploy, world, episodes, reference)
            assert getattr(row, f"{reference}_risk") == approx(report.empirical_risk)
            assert getattr(row, f"{reference}_gap") == approx(report.gap)
        singles.append(rationality.empirical_risk(policy, deploy, world, episodes[-1:]))
        assert row.running_gap == approx(abs(report.expected_risk - np.mean(singles)))
        assert row.special_risk == approx(rationality.special_risk(policy, deploy))
        assert row.rademacher == approx(rademacher(deploy, world, episodes).sum())
        assert row.reward == run.returns[row.episode - 1]


def test_statistics_by_hand():
    low, high = np.arange(5.0), np.arange(5.0) + 10
    test = _resampling.difference(low, high)
    assert (test.effect, test.p) == approx((-10, 2 / 252)) and -14 < test.low < -10 < test.high < -6
    groups = [np.array([1.0, 5, 2]), np.array([4.0, 3]), np.array([9.0, 5])]
    rho = stats.spearmanr([0, 0, 0, 1, 1, 7, 7], np.concatenate(groups)).statistic
    assert _resampling.trend(groups, [0, 1, 7]).effect == approx(rho)
    assert _resampling.trend([low[:2], low[2:4], high[:2]], [0, 1, 2]).p == approx(2 / 90)
    assert _resampling.holm(np.array([0.04, 0.01, 0.03])) == approx([0.06, 0.03, 0.06])
    assert _resampling.holm(np.array([0.01, np.nan, 0.4])) == approx(
        [0.03, np.nan, 0.8], nan_ok=True
    )


def made_up(gaps):
    rows = [
        dict.fromkeys(COLUMNS, 0.0)
        | {"env": "e", "arm": arm, "slip": 0.1, "seed": seed, "episode": 20 * k}
        | {"expected_risk": gap + seed if k > 2 else 1e6, "reward": 0 * gap}
        for arm, gap in gaps.items()
        for seed in range(6)
        for k in range(1, 13)
    ]
    return with_gaps(pd.DataFrame(rows))


def test_verdicts_on_made_up_runs():
    gaps = {"plain": 50, "less": 10, "more": 90, "same": 51, "diverged": np.nan}
    board = verdicts.judge(
        made_up(gaps), [verdicts.Claim("H1", "gap", a, (0.1,)) for a in list(gaps)[1:]]
    )
    board = board[board.estimator == "running"]
    assert board.verdict.tolist() == ["supported", "contradicted", "inconclusive", "inconclusive"]
    assert board.means.iloc[0] == (12.5, 52.5)  # Only the last ten evaluations count.
    assert board.p_holm.iloc[0] == approx(4 * 2 / 924) and board.diverged.tolist() == [0, 0, 0, 1]


def test_only_runs_far_above_any_return_are_listed_as_runaways():
    frame = made_up({"plain": 1, "wild": 2, "diverged": np.nan})
    frame["largest_q"] = frame.arm.map({"plain": 21.0, "wild": 900.0})
    listed = tables.runaway_table(frame.assign(mean_reward=-5.0))
    assert listed.arm.tolist() == ["wild"] * 6 and set(listed["largest Q-value"]) == {900}


def test_a_diverged_run_is_summarised_as_nan():
    summary = summarise(train(Config(episodes=50, learning_rate=1e30)))
    assert summary.about["diverged"] and summary.values[0].tolist() == [20, 40, 50]
    assert np.isnan(summary.values[1:]).all()


GRID = arms.trials(arms.ENVS, arms.FULL_GRID, None, 5000)
STUDY = arms.study()


@pytest.fixture(scope="module")
def shipped():
    return results.read()


def test_only_the_pilot_and_the_study_are_shipped(shipped):
    assert (len(GRID), len(STUDY)) == (380, 840)
    pilot, planned = ({key(trial.config) for trial in trials} for trials in (GRID, STUDY))
    assert pilot < set(shipped) <= pilot | planned
    assert all(key(Config(**s.about["config"])) == name for name, s in shipped.items())
    assert SHIPPED.stat().st_size < 15e6


def test_only_what_the_known_curves_lack_is_trained(shipped, monkeypatch):
    asked, with_every_view = [], shipped[key(Config())]
    lacking = {key(trial.config): with_every_view for trial in GRID + STUDY[:-1]}
    monkeypatch.setattr(results, "train_all", lambda trials, *_: asked.extend(trials) or {})
    assert results.train_book("unused", lacking) == lacking
    assert asked == STUDY[-1:]


@pytest.mark.parametrize(
    "trial",
    {(t.env, t.arm): t for t in GRID[::23] + [t for t in STUDY if t.seed == 101]}.values(),
    ids=lambda t: f"{t.env}-{t.arm}-{t.slip}-{t.seed}",
)
def test_retraining_the_start_of_a_shipped_run_gives_its_values(shipped, trial):
    again = summarise(train(replace(trial.config, episodes=20)))
    stored = shipped[key(trial.config)]
    np.testing.assert_allclose(again.values, stored.values[:, :1], rtol=1e-6, atol=1e-9)


def test_retraining_a_whole_shipped_run_gives_its_digest_and_every_view(shipped):
    run = train(Config())
    stored = shipped[key(run.config)]
    assert run.digest == stored.about["digest"] and len(stored.views) == 3
    for view in ("control", "split"):
        for name, values in summarise(run, view).views.items():
            np.testing.assert_allclose(values, stored.views[name], rtol=1e-5, atol=1e-9)


def test_other_settings_are_announced_trained_and_kept(tmp_path, capsys):
    trial = arms.Trial("CliffWalking-v1", "plain", 0.15, 1, 20)
    frame = results.load_or_train([trial], tmp_path)
    assert frame.episode.tolist() == [20] and frame.reward[0] == train(trial.config).returns[-1]
    assert "lack 1 of these runs (plain; slip 0.15)" in capsys.readouterr().err
    assert len(list(tmp_path.iterdir())) == 1


def test_the_control_deploys_an_agent_where_it_trained():
    run = train(Config(slip=0.3, episodes=20, horizon=40))
    world = run.worlds[1]
    report = ratlib.measure(ratlib.greedy(run.q_table), world, world, run.log)
    row = curves(run, world).iloc[-1]
    assert (row.expected_risk, row.deployment_gap) == approx((report.expected_risk, report.gap))


def test_the_studys_comparisons_need_exactly_its_runs():
    chosen = study.comparisons()
    assert set(study.trials(chosen)) == set(STUDY)
    sizes = chosen.groupby(["env", "hypothesis"]).size()["Taxi-v4"].to_dict()
    assert sizes == {"H1": 4, "H2": 3, "H1*": 3, "H2*": 2}
    gaps = paper.TABLES.gap
    halves = {env: round((1 + gaps[env].min() / gaps[env, "plain"]) / 2, 2) for env in arms.ENVS}
    assert halves == study.MARGINS


def test_the_studys_windows_and_levels_on_made_up_runs():
    episodes = np.arange(20, 5001, 20)
    frames = [
        pd.DataFrame(dict.fromkeys(COLUMNS, 0.0) | {"episode": episodes}).assign(
            env="Taxi-v4",
            arm=arm,
            slip=0.1,
            seed=seed,
            largest_q=1.0,
            expected_risk=factor * (1 + seed / 100) * episodes,
            deployment_risk=-10.0,
        )
        for arm, factor in {
            "plain": 1,
            "l2 1e-3": 0.5,
            "l2 1e-5": 1,
            "layer norm": 2,
            "weight norm": 1,
        }.items()
        for seed in range(8)
    ]
    frames[-1][[*COLUMNS, "largest_q"]] = np.nan  # It diverged.
    runs = study.scores(with_gaps(pd.concat(frames, ignore_index=True)))
    assert runs.query("arm == 'plain' and seed == 0").gap.tolist() == [2260, 4770]
    assert (
        runs.gap.max() == np.inf and runs.mean_reward.min() == -np.inf and runs.runaway.sum() == 2
    )

    board = study.judge(runs, study.comparisons(["Taxi-v4"]).query("hypothesis == 'H1'"))
    assert board.verdict.tolist() == ["lower", "no gain", "higher", "no gain"] * 2
    first = runs[runs.reading == "as the authors ran it"]
    together = ratlib.compare(first, "plain", margin=0.71, score="gap").table
    pd.testing.assert_frame_equal(board[together.columns][:4], together)
    assert board.paper[0] == approx(15.07 / 35.34) and board.paper[2:].isna().all()
    shown = tables.study_tables(board)["Taxi, as the authors ran it"].to_numpy().tolist()
    assert shown[0][:2] == ["H1: l2 1e-3, 0.1", "lower"] and shown[0][2].startswith("0.50 [")
    assert [row[3] for row in shown[:3]] == ["0.43", "0.76", ""]
    assert shown[3][4:] == ["+inf", "1.00", "+inf", "1 of 8 (0)"]


def test_the_reward_claim_takes_one_arm_slip_and_window():
    first = "as the authors ran it"
    rows = [
        ("Taxi-v4", arm, slip, seed, reading, gain - 20 + seed if reading == first else 0)
        for reading in study.READINGS
        for arm, slip, gain in [
            ("plain", 0.1, 0),
            ("l2 1e-3", 0.1, 10),
            ("l2 1e-5", 0.1, 99),
            ("plain", 0.25, -50),
        ]
        for seed in range(4)
    ]
    runs = pd.DataFrame(rows, columns=["env", "arm", "slip", "seed", "reading", "mean_reward"])
    (row,) = study.judge_rewards(runs).itertuples()
    # Four runs against four reject only U = 0, at p = 2/70, so the interval spans all pairs.
    assert (row.effect, row.low, row.high, row.verdict) == (10, 7, 13, "higher")
    assert row.paper == approx(-16.16 + 42.84)
