"""Random small models, and answers by enumeration that share no code with the library."""

import itertools
from functools import cached_property

import numpy as np

from ratlib.mdp import MDP, Outcomes


class Dense:
    """Transitions (S, A, S + 1), whose last column ends the episode; mean rewards; a start."""

    def __init__(self, p, r, start, horizon):
        self.p, self.r, self.start, self.horizon = p, r, start, horizon
        self.n, self.a = r.shape

    @cached_property
    def mdp(self):
        s, a, t = np.nonzero(self.p)
        outcomes = Outcomes(s * self.a + a, self.p[s, a, t], t % self.n, self.r[s, a], t == self.n)
        return MDP.from_outcomes(outcomes, self.r.shape, self.start, self.horizon)

    def q(self, policy=None):
        q = np.zeros((self.horizon, self.n, self.a))
        v = np.zeros(self.n)
        for h in reversed(range(self.horizon)):
            q[h] = self.r + self.p[..., :-1] @ v
            v = q[h].max(1) if policy is None else (policy[h] * q[h]).sum(1)
        return q

    def paths(self, policy):
        """Every sequence of states, with its probability."""
        found, open_paths = [], [((s,), p) for s, p in enumerate(self.start) if p]
        for h in range(self.horizon - 1):
            grown = []
            for path, chance in open_paths:
                for t, p in enumerate(policy[h, path[-1]] @ self.p[path[-1]]):
                    if p and t == self.n:
                        found.append((path, chance * p))
                    elif p:
                        grown.append(((*path, t), chance * p))
            open_paths = grown
        return found + open_paths

    def where(self, policy):
        table = np.zeros((self.horizon, self.n))
        for path, chance in self.paths(policy):
            table[range(len(path)), path] += chance
        return table

    def value(self, policy):
        return (self.where(policy)[..., None] * policy * self.r).sum()

    def rules(self):
        """Every map from state to action."""
        return np.array(list(itertools.product(range(self.a), repeat=self.n)))


def random_rows(rng, *shape):
    """Distributions on the last axis, with some zeros."""
    rows = rng.dirichlet(np.ones(shape[-1]), shape[:-1])
    rows *= (rng.random(shape) < 0.7) | (rows == rows.max(-1, keepdims=True))
    return rows / rows.sum(-1, keepdims=True)


def random_case(seed, same_rewards=False):
    """A generator, two worlds and a policy. Odd seeds can end early; every third is a near copy."""
    rng = np.random.default_rng(seed)
    n, a, horizon = rng.integers(2, 4), rng.integers(2, 4), int(rng.integers(1, 5))

    def parts():
        p = np.zeros((n, a, n + 1))
        p[..., : n + seed % 2] = random_rows(rng, n, a, n + seed % 2)
        return (
            p,
            rng.random((n, a)) if same_rewards else rng.normal(0, 5, (n, a)),
            random_rows(rng, n),
        )

    first, second = parts(), parts()
    if seed % 3 == 0:
        second = [0.9 * x + 0.1 * y for x, y in zip(first, second, strict=True)]
    train = Dense(second[0], first[1] if same_rewards else second[1], second[2], horizon)
    return rng, Dense(*first, horizon), train, random_rows(rng, horizon, n, a)


def reference(deploy, train, reading):
    """Q* in training, and the loss of each action."""
    best = np.eye(deploy.a)[(deploy if reading == "deployment" else train).q().argmax(2)]
    q = train.q(best)
    return q, (best * q).sum(2, keepdims=True) - q


def draw(rng, world, policy, count):
    paths, chances = zip(*world.paths(policy), strict=True)
    return [list(paths[i]) for i in rng.choice(len(paths), count, p=chances)]


def frequencies(world, episodes):
    table = np.zeros((world.horizon, world.n))
    for episode in episodes:
        table[range(len(episode)), episode] += 1 / len(episodes)
    return table
