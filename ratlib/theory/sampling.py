"""Where a log's episodes came from, which the probabilistic bounds need to know."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ratlib import solve
from ratlib.checks import Floats
from ratlib.episodes import Episodes
from ratlib.mdp import MDP
from ratlib.policies import as_policy

COMPLETE = "the episodes are whole episodes of the training model"


def behaviours(behaviour: Any, train: MDP, log: Episodes) -> Iterator[Floats]:
    """The policies of a list that shares the episodes equally, in order, each as (H, S, A)."""
    if not isinstance(behaviour, Sequence) or not behaviour or len(log) % len(behaviour):
        raise ValueError(
            f"behaviour must be a list of policies that share the {len(log)} episodes equally"
        )
    return (as_policy(policy, train) for policy in behaviour)


def is_complete(log: Episodes, train: MDP) -> bool:
    """Whether each episode could have started, moved and stopped as it did."""
    graph, o = solve.moves(train), train.outcomes
    sources = o.pair // train.n_actions
    stirs = ((o.successor != sources) & ~o.ended) | (o.reward != 0)
    at_rest = np.append(np.bincount(sources, stirs) == 0, True)  # Nothing more can happen there.
    can_stop = graph @ at_rest.astype(float) > 0
    early = log.states[log.last[log.lengths < train.horizon]]
    return bool(can_stop[early].all()) and not len(log.impossible(train))
