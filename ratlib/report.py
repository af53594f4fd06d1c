"""``measure``, and the report that it returns."""

import html
import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ratlib import checks, rationality, solve
from ratlib.episodes import as_episodes, read_episodes
from ratlib.mdp import MDP, Layout
from ratlib.policies import as_policy, is_stable_baselines
from ratlib.rationality import Ledger

_HEADLINES = ("optimal_return", "expected_risk", "empirical_risk", "gap")
_REFERENCES = {
    "deployment": "In training, Q* is the value of deployment's optimal policy.",
    "training": "In training, Q* is training's own optimum.",
}
_SCORES = {
    "policy": "The empirical risk scores the policy on the states of {} (Definition 10).",
    "actions": "The empirical risk scores the actions taken in {}.",
}
_LANDMARKS = ("R", "G", "Y", "B", "aboard")


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """How rational an agent is, and where it is not.

    Attributes:
        optimal_return: The best expected return in deployment.
        expected_risk: Definition 9, which equals the regret in deployment. None without a policy.
        empirical_risk: Definition 10, or the loss of the logged actions. None without episodes.
        gap: The distance between the two risks. None unless there are both.
        conventions: Sentences that say how the numbers were computed.
    """

    optimal_return: float
    expected_risk: float | None
    empirical_risk: float | None
    gap: float | None
    conventions: tuple[str, ...]
    layout: Layout | None
    _ledgers: dict[str, Ledger] = field(compare=False)

    @property
    def by_state(self) -> pd.DataFrame:
        """Loss by state, weighted by visits. Each column sums to its risk."""
        columns = {name: part.by_decision.sum(axis=1) for name, part in self._ledgers.items()}
        return pd.DataFrame(columns).rename_axis("state")

    @property
    def by_step(self) -> pd.DataFrame:
        """Loss by step, counted from 1. Each column sums to its risk."""
        frame = pd.DataFrame({name: part.by_step for name, part in self._ledgers.items()})
        return frame.set_axis(frame.index + 1).rename_axis("step")

    def decisions(self, n: int | None = 10, risk: str | None = None) -> pd.DataFrame:
        """The ``n`` costliest decisions, or with None all that cost or gain anything.

        ``risk`` is "expected" or "empirical"; the default is the first that the report has.
        The rational action can change with the steps left, so the one shown is that of the
        step at which the decision costs most. Of tied actions it is the first.
        """
        risks = list(self._ledgers)
        ledger = self._ledgers[checks.choice("risk", risk or risks[0], risks)]
        loss = ledger.by_decision.ravel()
        costly = np.flatnonzero(np.abs(loss) > 1e-12 * np.abs(loss).max())
        order = np.argsort(-loss[costly].astype(np.float32), kind="stable")  # Near ties: by state
        costly = costly[order][: None if n is None else checks.whole("n", n)]
        states, actions = np.divmod(costly, ledger.visits.shape[1])
        names = np.array(self.layout.actions if self.layout else range(ledger.visits.shape[1]), str)
        return pd.DataFrame(
            {
                "state": states,
                "where": [self._describe(state) for state in states],
                "action": names[actions],
                "rational": names[ledger.rational[states, actions]],
                "visits": ledger.visits[states, actions],
                "loss": loss[costly],
            }
        )

    def to_frame(self) -> pd.DataFrame:
        """The four headline numbers as one row, ready for ``pandas.concat``."""
        return pd.DataFrame([self._headlines()], dtype=float)

    def to_json(self) -> str:
        """The headline numbers, conventions, costliest decisions and both splits."""
        content = self._headlines() | {
            "conventions": self.conventions,
            "decisions": self.decisions().to_dict("records"),
            "by_state": self.by_state.to_dict("list"),
            "by_step": self.by_step.to_dict("list"),
        }
        return json.dumps(content, allow_nan=False)

    def _headlines(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _HEADLINES}

    def _describe(self, state: int) -> str:
        if self.layout is None:
            return f"state {state}"
        row, column, *rest = self.layout.coordinates[state]
        trip = f", passenger {_LANDMARKS[rest[0]]} to {_LANDMARKS[rest[1]]}" if rest else ""
        return f"row {row}, column {column}{trip}"

    def __repr__(self) -> str:
        lines = [
            f"{name.replace('_', ' '):15}{value:z12.4f}"
            for name, value in self._headlines().items()
            if value is not None
        ]
        if len(costliest := self.decisions(5)):
            lines += ["", f"Costliest decisions in the {next(iter(self._ledgers))} risk:"]
            lines += [costliest.to_string(index=False, float_format="{:z.4f}".format)]
        return "\n".join([*lines, "", *self.conventions])

    def _repr_html_(self) -> str:
        style: dict[str, Any] = {"index": False, "float_format": "{:z.4f}".format, "border": 0}
        numbers = self.to_frame().dropna(axis=1).rename(columns=lambda s: s.replace("_", " "))
        parts = [numbers.to_html(**style)]
        if len(costliest := self.decisions(5)):
            parts += [f"<p>Costliest decisions in the {next(iter(self._ledgers))} risk:</p>"]
            parts += [costliest.to_html(**style)]
        return "".join(parts) + f"<p><small>{html.escape(' '.join(self.conventions))}</small></p>"


def measure(
    policy: Any,
    deploy: MDP,
    train: MDP | None = None,
    episodes: Any = None,
    reference: str = "deployment",
    *,
    score: str | None = None,
) -> Report:
    """Measure an agent's rationality exactly.

    Args:
        policy: Actions shaped (S,); probabilities shaped (S, A) or (H, S, A); a function from
            state to action or to probabilities; a Stable-Baselines3 DQN or PPO
            model; or None, to score logged actions alone. For Q-values, see ``greedy``.
        deploy: The model that the agent is deployed in.
        train: The model that the episodes come from. The default is ``deploy``.
        episodes: Lists of states or of (state, action) pairs, a DataFrame, or a CSV file.
        reference: What Q* means in training: the value there of the optimal policy of
            "deployment", as the paper defines it, or the optimum of "training".
        score: What the empirical risk scores: the "policy" on the logged states, or the
            logged "actions". The default is the policy, if there is one.

    >>> from ratlib import from_gymnasium
    >>> report = measure(lambda state: 0, from_gymnasium("CliffWalking-v1", horizon=500))
    >>> report.optimal_return, report.expected_risk
    (-13.0, 487.0)
    """
    world = deploy if train is None else train
    training_steps = rationality.reference_steps(deploy, world, reference)
    score = checks.choice("score", score or ("actions" if policy is None else "policy"), [*_SCORES])
    if score == "actions" and episodes is None:
        raise ValueError("give a policy to score, or episodes whose actions can be scored")
    if score == "policy" and policy is None:
        raise ValueError("score='policy' needs a policy")
    checks.fits("measuring", deploy.horizon, deploy.n_states)
    table = None if policy is None else as_policy(policy, deploy)
    notes = [f"Returns are undiscounted, over at most {deploy.horizon} steps."]
    notes += ["Tied rational actions are averaged."]

    if is_stable_baselines(policy):
        notes += ["A DQN is taken to act greedily, and an actor-critic by its probabilities."]

    ledgers = {}
    if episodes is not None:
        given = read_episodes(episodes)
        log = as_episodes(given, world)
        scored = table if score == "policy" else None
        ledgers["empirical"] = rationality.empirical_ledger(scored, log, world, training_steps)
        notes += [_SCORES[score].format(f"{len(log):,} episode{'s' * (len(log) > 1)}")]
        notes += [
            "Training is taken to equal deployment." if train is None else _REFERENCES[reference]
        ]
        if len(odd := log.impossible(world)):
            notes += [
                f"Warning: {len(odd):,} of {len(log.states):,} logged states cannot occur "
                f"where they do in the training model; the first is at {log.locate(odd[0])}."
            ]
        if dropped := len(given.states) - len(log.states):
            notes += [f"Terminal states, in which no action is taken, were left out: {dropped:,}."]
    else:
        notes += ["Without episodes there is no empirical risk or gap, and training plays no part."]
    if table is not None:
        steps = solve.optimal_steps(deploy)
        ledgers = {"expected": rationality.expected_ledger(table, table, deploy, steps), **ledgers}

    risks = {name: ledger.risk for name, ledger in ledgers.items()}
    gap = abs(risks["expected"] - risks["empirical"]) if len(risks) == 2 else None
    return Report(
        solve.optimal_return(deploy), risks.get("expected"), risks.get("empirical"), gap,
        tuple(notes), deploy.layout, ledgers,
    )  # fmt: skip
