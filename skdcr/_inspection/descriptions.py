"""The records that :func:`describe_clusters` returns, and how they print."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Feature:
    """How one feature differs between a cluster and the other samples."""

    name: str
    view: Any
    effect: float
    mean: float
    mean_elsewhere: float
    is_date: bool = False  # the means are then seconds since 1970
    category: str | None = None  # the column, if this feature is one of its levels
    # These are set for a marker.
    fold_change: float | None = None
    fraction: float | None = None
    fraction_elsewhere: float | None = None

    @property
    def direction(self) -> str:
        """Whether the feature is "high" or "low" in the cluster."""
        return "high" if self.effect > 0 else "low"

    def __str__(self) -> str:
        if self.view is None:
            return self.name
        return f"{self.name} ({self.view if isinstance(self.view, str) else f'view {self.view}'})"

    def format_contrast(self) -> str:
        """The cluster's value against that of the other rows."""
        if self.category is not None:
            return f"in {self.mean:.0%} of rows against {self.mean_elsewhere:.0%} elsewhere"
        if self.fold_change is None:
            return f"mean {_format_means(self)} elsewhere"
        fold = f"{self.fold_change:.1f}" if self.fold_change < 100 else "over 100"
        fractions = f"{self.fraction:.0%} of rows against {self.fraction_elsewhere:.0%}"
        return f"{fold} times as much, in {fractions}"


@dataclass(frozen=True)
class Cluster:
    """One cluster. :func:`describe_clusters` explains the fields."""

    cluster: int
    size: int
    share: float
    features: list[Feature]
    examples: list[int]
    example_labels: list[Any] | None
    name: Any = None
    overlaps: dict[int, float] | None = None
    suggested_name: str = ""

    def __str__(self) -> str:
        plural = "s" * (self.size != 1)
        named = "" if self.name is None else f" ({self.name})"
        lines = [f"Cluster {self.cluster}{named}: {self.size:,} sample{plural} ({self.share:.1%})"]
        if self.overlaps:
            parts = [f"{number} ({part:.0%})" for number, part in self.overlaps.items()][:5]
            lines.append(f"  from the model's clusters: {', '.join(parts)}")
        width = max((len(str(feature)) for feature in self.features), default=0)
        lines += [
            f"  {f!s:{width}}  {f.direction:4} {f.effect:+.2f} sd  {f.format_contrast()}"
            for f in self.features
        ]
        rows = [str(row) for row in self.examples]
        if self.example_labels not in (None, self.examples):
            rows = [f"{a} ({b})" for a, b in zip(rows, self.example_labels or [], strict=True)]
        return "\n".join([*lines, f"  typical rows: {', '.join(rows)}"] if rows else lines)


def suggest_name(cluster: int, features: list[Feature], earlier: list[Cluster]) -> str:
    """The leading features in a few words, which differ from the ``earlier`` clusters' names."""

    def format_feature(feature: Feature) -> str:
        if feature.fold_change is not None:
            return feature.name
        if feature.category is not None or feature.name.endswith(" is missing"):
            return feature.name if feature.effect > 0 else f"not {feature.name}"
        words = ("early", "late") if feature.is_date else ("low", "high")
        return f"{words[feature.effect > 0]} {feature.name}"

    # A far weaker feature would make the name say more than the data does.
    strong = [f for f in features if abs(f.effect) > abs(features[0].effect) / 3]
    count = 3 if features and features[0].fold_change is not None else 2
    taken = {each.suggested_name for each in earlier}
    names = [", ".join(map(format_feature, strong[:n])) for n in range(count, count + 3)]
    return next((n for n in names if n and n not in taken), f"cluster {cluster}")


def _format_means(feature: Feature) -> str:
    """Both means, with enough digits to show how years or prices differ."""
    first, second = feature.mean, feature.mean_elsewhere
    if feature.is_date:
        dates = np.array([first, second]).round().astype("datetime64[s]")
        return " against ".join(
            map(str, dates.astype("M8[D]" if abs(first - second) > 2e5 else "M8[s]"))
        )
    ratio = max(abs(first), abs(second)) / (abs(first - second) or np.inf)
    digits = 3 + int(np.log10(max(ratio, 1)))
    return " against ".join(f"{float(f'{value:.{digits}g}'):.15g}" for value in (first, second))


def _export_means(feature: Feature | None, has_dates: bool) -> dict[str, Any]:
    names = ["mean", "mean_elsewhere", "mean_date", "mean_date_elsewhere"]
    record = dict.fromkeys(names if has_dates else names[:2])
    if feature is None:
        return record
    means = [feature.mean, feature.mean_elsewhere]
    if feature.is_date:
        dates = np.round(means).astype("datetime64[s]").tolist()
        return record | dict(zip(names[2:], dates, strict=True))
    return record | dict(zip(names[:2], means, strict=True))


class ClusterDescriptions(list[Cluster]):
    """A list of clusters that prints as a report."""

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self))

    def to_records(self) -> list[dict[str, Any]]:
        """Return one dict for each cluster and feature, for a pandas or polars ``DataFrame``.

        A date's means are in "mean_date" and "mean_date_elsewhere", so each column has one type.
        """
        has_dates = any(feature.is_date for cluster in self for feature in cluster.features)
        has_markers = any(f.fold_change is not None for cluster in self for f in cluster.features)
        marker_fields = ["fold_change", "fraction", "fraction_elsewhere"] * has_markers
        return [
            {
                "cluster": cluster.cluster,
                "size": cluster.size,
                "share": cluster.share,
                "feature": getattr(feature, "name", None),
                **{
                    field: getattr(feature, field, None)
                    for field in ("view", "direction", "effect")
                },
                **_export_means(feature, has_dates),
                **{field: getattr(feature, field, None) for field in marker_fields},
                "examples": cluster.examples,
                "example_labels": cluster.example_labels,
            }
            for cluster in self
            # A cluster that nothing sets apart still gets a row.
            for feature in list[Any](cluster.features) or [None]
        ]
