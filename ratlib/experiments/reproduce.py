"""All the paper's experiments, from training to tables and figures, in one folder."""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

from ratlib import plots
from ratlib.experiments import arms, figures, results, tables, verdicts

QUICK_SEEDS, QUICK_EPISODES = (1, 2), 40


def reproduce(out: Path, quick: bool = False, **options: Any) -> list[Path]:
    """Train the full grid into ``out/runs``, resuming if it can, and write what it shows.

    With ``quick``, the runs are far too short to judge a claim, and every output says so.
    Options go to ``sweep``.
    """
    seeds, episodes = (QUICK_SEEDS, QUICK_EPISODES) if quick else (None, 5000)
    trials = arms.trials(arms.ENVS, arms.FULL_GRID, seeds, episodes)
    summaries = results.train_all(trials, out / "runs", **options)
    frame, written = results.as_frame(trials, summaries), []
    scale = f"reduced: {len(QUICK_SEEDS)} seeds, {episodes} episodes" if quick else "full"

    def path(name: str) -> Path:
        written.append(out / (f"reduced_{name}" if quick else name))
        return written[-1]

    results.save(path("curves.npz"), summaries)
    boards = [verdicts.judge(frame, verdicts.claims(), e) for e in (None, results.halfway(frame))]
    for name, table in {
        "table_1": tables.beside_paper(frame, "gap"),
        "table_7_reward": tables.beside_paper(frame, "reward"),
        "table_7_correlation": tables.beside_paper(frame, "correlation"),
        "scoreboard": boards[0],
        "scoreboard_halfway": boards[1],
    }.items():
        table.assign(scale=scale).to_csv(path(f"{name}.csv"), index=False)
    plots.use_style()
    for name in figures.FIGURES:
        figure = figures.paper_figure(frame, name)
        figure.supxlabel(f"Figure {name} ({scale})", fontsize=10)
        figure.savefig(path(f"figure_{name}.png"), dpi=160)
        plt.close(figure)
    return written
