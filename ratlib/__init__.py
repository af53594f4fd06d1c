"""Exact rationality measures for reinforcement learning agents, after Qian, Storkey and He.

The names below, and those in the book's API reference, are public. The rest may change.
"""

from ratlib.envs import from_gymnasium
from ratlib.episodes import read_episodes
from ratlib.mdp import MDP
from ratlib.policies import epsilon_greedy, greedy, softmax
from ratlib.qfiles import read_q_table
from ratlib.rationality import value_metric
from ratlib.report import Report, measure
from ratlib.simulate import rollouts
from ratlib.theory.decomposition import decompose
from ratlib.theory.sharp import sharp_bound

__all__ = [
    "MDP",
    "Report",
    "decompose",
    "epsilon_greedy",
    "from_gymnasium",
    "greedy",
    "measure",
    "read_episodes",
    "read_q_table",
    "rollouts",
    "sharp_bound",
    "softmax",
    "value_metric",
]
