"""Theorems 1 to 3 and Corollaries 4 to 6, term by term: as the paper states them, and repaired."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ratlib import checks
from ratlib.theory.constants import Constants
from ratlib.theory.sampling import COMPLETE


@dataclass(frozen=True)
class Bound:
    """The right-hand side of an inequality.

    Attributes:
        terms: Its named terms.
        broken: The hypotheses that the input breaks. Only if there are none is it guaranteed.
    """

    terms: Mapping[str, float]
    broken: tuple[str, ...]

    @property
    def total(self) -> float:
        """The sum of the terms."""
        return math.fsum(self.terms.values())


def check_delta(delta: float) -> float:
    if checks.number("delta", delta, 0, 1) in (0, 1):
        raise ValueError(f"delta must lie strictly between 0 and 1, not {delta}")
    return delta


def _broken(c: Constants, *hypotheses: str) -> tuple[str, ...]:
    holds = {
        "equal rewards": c.reward_shift <= 1e-12 * max(map(abs, c.reward_range)),
        "rewards in [0, 1]": c.reward_range[0] >= 0 and c.reward_range[1] <= 1 + 1e-12,
        # Behaviour that changes is taken to be a learner's, which depends on earlier episodes.
        "Assumption 1": c.kl_step == 0,
        "Assumption 3": math.isfinite(c.transition_lipschitz),
        "Assumption 5": c.kl_step <= 4 * math.log(c.n_actions) / c.n_episodes**2,
        "a uniform first policy": c.starts_uniform,
        COMPLETE: c.complete,
    }
    return tuple(name for name in hypotheses if not holds[name])


def _shift_terms(c: Constants, steps: float) -> dict[str, float]:
    kernel = steps * c.value_lipschitz * (c.transition_lipschitz + 1) * c.kernel_distance
    return {
        "start": c.value_lipschitz * c.horizon * c.start_distance,
        "kernel": kernel if math.isfinite(c.transition_lipschitz) else math.inf,
    }


def _sample_terms(c: Constants, delta: float, drift: float, span: float) -> dict[str, float]:
    confidence = math.sqrt(math.log(4 * c.horizon / check_delta(delta)) / (2 * c.n_episodes))
    return {
        "drift": c.policy_lipschitz[1] * c.horizon * drift,
        "rademacher": 2 * c.rademacher,
        "concentration": 3 * c.horizon**2 * span * confidence,
    }


def _doubled(*parts: Bound) -> Bound:
    terms = {name: 2 * value for part in parts for name, value in part.terms.items()}
    return Bound(terms, tuple(name for part in parts for name in part.broken))


def _plus(bound: Bound, name: str, value: float) -> Bound:
    return Bound({**bound.terms, name: value}, bound.broken)


def theorem_1(c: Constants) -> Bound:
    """The paper's bound on the extrinsic gap."""
    return Bound(_shift_terms(c, c.horizon**2), _broken(c, "equal rewards", "Assumption 3"))


def theorem_1_repaired(c: Constants) -> Bound:
    """Theorem 1 for rewards that may differ, with the sums over steps done exactly."""
    h = c.horizon
    terms = _shift_terms(c, h * (h - 1) / 2) | {"reward": h * (h + 1) / 2 * c.reward_shift}
    return Bound(terms, _broken(c, "Assumption 3"))


def theorem_2(c: Constants, delta: float = 0.05) -> Bound:
    """The paper's bound on the intrinsic gap."""
    needs = (
        "rewards in [0, 1]",
        "Assumption 1",
        "Assumption 5",
        "a uniform first policy",
        COMPLETE,
    )
    return Bound(
        _sample_terms(c, delta, math.sqrt(2 * math.log(c.n_actions)), 1), _broken(c, *needs)
    )


def theorem_2_repaired(c: Constants, delta: float = 0.05) -> Bound:
    """Theorem 2 for rewards of any range, without Assumption 5."""
    span = c.reward_range[1] - c.reward_range[0]
    return Bound(_sample_terms(c, delta, 1, span), _broken(c, "Assumption 1", COMPLETE))


def theorem_3(c: Constants, delta: float = 0.05) -> Bound:
    """The paper's bound on the gap."""
    return _doubled(theorem_1(c), theorem_2(c, delta))


def theorem_3_repaired(c: Constants, delta: float = 0.05) -> Bound:
    """Theorem 3 from the two repaired theorems."""
    return _doubled(theorem_1_repaired(c), theorem_2_repaired(c, delta))


def corollary_4(c: Constants, error: float, delta: float = 0.05) -> Bound:
    """The paper's bound when Definition 12 uses Q-values within ``error`` of Q*."""
    return _plus(
        theorem_3(c, delta), "approximation", 2 * c.horizon * checks.number("error", error)
    )


def corollary_4_repaired(c: Constants, error: float, delta: float = 0.05) -> Bound:
    """Corollary 4 on top of the repaired Theorem 3."""
    extra = corollary_4(c, error, delta).terms["approximation"]
    return _plus(theorem_3_repaired(c, delta), "approximation", extra)


def corollary_5(c: Constants, shift: float, delta: float = 0.05) -> Bound:
    """The paper's bound when deployment's rewards move by at most a further ``shift``."""
    extra = c.horizon * (c.horizon + 1) * checks.number("shift", shift)
    bound = _plus(theorem_3(c, delta), "new rewards", extra)
    return Bound(bound.terms, bound.broken + ("Assumption 6",) * (shift > 1))


def corollary_5_repaired(c: Constants, shift: float, delta: float = 0.05) -> Bound:
    """Corollary 5 with a term that is linear in the horizon, and attained."""
    extra = 2 * c.horizon * checks.number("shift", shift)
    return _plus(theorem_3_repaired(c, delta), "new rewards", extra)


def corollary_6(c: Constants) -> Bound:
    """The paper's bound on the limit of the gap. Its Rademacher term is that of this log."""
    bound = theorem_3(c)
    return Bound({k: v for k, v in bound.terms.items() if k != "concentration"}, bound.broken)


def corollary_6_repaired(c: Constants) -> Bound:
    """An almost sure bound on the gap's upper limit, for any learner."""
    return _plus(_doubled(theorem_1_repaired(c)), "drift", 2 * c.horizon * c.policy_lipschitz[1])


def trivial(c: Constants) -> Bound:
    """What the range of the rewards gives alone: the largest sizes that the risks can have."""
    h, span = c.horizon, c.reward_range[1] - c.reward_range[0]
    terms = {"expected risk": h * span, "empirical risk": h * (h + 1) / 2 * span}
    return Bound(terms, _broken(c, COMPLETE))
