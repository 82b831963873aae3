"""The plot of an assessment, which ``skdcr.plot`` exports."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .drawing import PLAIN, create_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def stability(assessment: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each cluster's stability as a bar.

    Parameters
    ----------
    assessment : ClusterAssessment
        The result of :func:`~skdcr.assess_clusters`.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    values, real = assessment.cluster_stability, assessment.has_clusters
    ax = create_axes(ax)
    ax.bar(np.arange(len(values)), values, color="C0" if real else "0.7")
    ticks = np.arange(len(values))[:: -(-len(values) // 20)]
    names = [assessment.names[tick] for tick in ticks]
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if max(map(len, names)) > 3 else {}
    ax.set_xticks(ticks, names, **PLAIN, **slant)
    verdict = "The data has clusters" if real else "No clusters were found"
    overall = (
        f"{assessment.stability:.2f}, against {assessment.null_stability:.2f} without clusters"
    )
    ax.set(xlabel="Cluster", ylabel="Overlap with refits", ylim=(0, 1))
    ax.set_title(f"{verdict}\nStability {overall}")
    return ax
