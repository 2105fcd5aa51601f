"""A model's accuracy on the deployment set's groups, without a label of that set.

A group that has a fair sample of labelled rows is measured on held-out ones. Any other is inferred from two opinions:
how the model treats the deployment rows that the posterior gives to it, and the held-out accuracy of its class. Ranges
are built on the arcsine scale, where a rate's noise is the same at any level. Their margins were fitted on the suite.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from asm_jax.data.sets import Groups
from asm_jax.evaluation import intervals, metrics
from asm_jax.evaluation.scoring import Outputs

MEASURED, INFERRED, UNKNOWABLE = BASES = "measured", "inferred", "unknown"
ALWAYS_BELOW, BELOW_FOR_ONE_ROW, ABOVE, AFTER_DRIFT = 0.03, 1.3, 0.17, 0.05
"""Margins. A group of few sure rows may have been mistaken altogether, so its range reaches far down."""
OF_AUC = 0.05
OF_OVERLAP, OF_FEW_ROWS = 1.0, 2.0
"""A share's margin in log odds: where a group's rows are wholly in doubt, and where it has one sure row."""
Values = Float[np.ndarray, " groups"]


class Ranged(NamedTuple):
    """The value is NaN where nothing is known."""

    value: Any
    low: Any
    high: Any

    def where(self, chosen: Any, other: "Ranged") -> "Ranged":
        return Ranged(*(np.where(chosen, own, others) for own, others in zip(self, other, strict=True)))

    def figure(self, at: int | tuple[()] = ()) -> metrics.Figure:
        value, low, high = (float(np.asarray(part)[at]) for part in self)
        return None if np.isnan(value) else value, (low, high)


ANYTHING = Ranged(np.nan, 0.0, 1.0)


def _angle(rate: Any) -> Any:
    return np.arcsin(np.sqrt(np.clip(rate, 0, 1)))


def _rate(angle: Any) -> Any:
    return np.sin(np.clip(angle, 0, np.pi / 2)) ** 2


@dataclass(frozen=True)
class Grounds:
    """What there is to go on, whatever the model."""

    groups: Groups
    missing: Bool[np.ndarray, " groups"]
    measurable: Bool[np.ndarray, " groups"]
    inferable: Bool[np.ndarray, " groups"]
    posterior: Float[np.ndarray, "deployment groups"]
    """Of a sample of the deployment rows; all zero if the run has none."""
    shares: Values | None
    drifted: bool

    @property
    def purity(self) -> Values:
        """How much of a group's posterior is on rows that are its own, by its own account."""
        return (self.posterior**2).sum(0) / (self.posterior.sum(0) + 1e-9)

    @property
    def noise(self) -> Values:
        return 1 / np.sqrt((self.posterior**2).sum(0) + 1)

    def share_ranges(self) -> Ranged:
        if self.shares is None:
            return Ranged(*np.outer(ANYTHING, np.ones(len(self.groups))))
        margin = np.exp((OF_OVERLAP * (1 - self.purity) + OF_FEW_ROWS * self.noise) * (1 + self.drifted))
        odds = self.shares / (1 - self.shares + 1e-9)
        low, high = odds / (odds + margin), np.maximum(odds * margin / (odds * margin + 1), 3 / len(self.posterior))
        # Rows that were not told from another group's may be as many as an equal share.
        vague = ~self.inferable & ~self.measurable
        return Ranged(self.shares, low * ~vague, np.clip(high, vague / self.groups.possible.sum(), 1))


@dataclass(frozen=True)
class Opinions:
    """Of one model. NaN stands for no opinion."""

    held_out: Ranged
    held_out_rows: Values
    of_class: Values
    """The held-out accuracy of each group's class."""
    by_posterior: Values
    held_out_auc: metrics.Figure
    auc_by_posterior: metrics.Figure

    @classmethod
    def of(cls, held_out: Outputs, deployment: Float[np.ndarray, "deployment classes"], grounds: Grounds) -> Self:
        groups, posterior = grounds.groups, grounds.posterior
        labels, weights = np.arange(len(groups)) % len(groups.classes), held_out.weights
        measured = np.full((len(groups), 4), np.nan)
        if len(held_out.classes):
            found = metrics.evaluate(held_out.predictions, held_out.classes, held_out.attributes, groups, None, weights)
            measured[:] = [(g["accuracy"], *(g["interval"] or (None, None)), g["count"]) for g in found["groups"]]
        rates, rows = np.nan_to_num(measured[:, [0, 3]].T)
        right = deployment.argmax(1)[:, None] == labels[None]
        by_class = posterior.reshape(-1, *groups.shape).sum(1)
        # Each row stands as one class, drawn by its posterior.
        drawn = (np.log(by_class + 1e-12) + np.random.default_rng(0).gumbel(size=by_class.shape)).argmax(1)
        assert held_out.probabilities is not None
        with np.errstate(invalid="ignore"):
            return cls(
                Ranged(*measured.T[:3]),
                rows,
                (np.bincount(labels, rates * rows) / np.bincount(labels, rows))[labels],
                (posterior * right).sum(0) / posterior.sum(0),
                metrics.auc(held_out.probabilities, held_out.classes, weights),
                metrics.auc(deployment, drawn) if posterior.any() else metrics.NO_FIGURE,
            )


def figures(own: Opinions, grounds: Grounds, beside: Opinions | None = None) -> dict[str, Any]:
    """Shaped like the ``test`` of ``metrics.json``.

    A model that is not invariant does not share its class's accuracy between groups. So give the run's own opinions
    as ``beside``, and its ranges are moved by as much as the posterior sees the two models differ.
    """
    groups, run = grounds.groups, beside or own
    first = _angle(run.by_posterior)
    second = _angle(np.where(np.isnan(run.of_class), run.by_posterior, run.of_class))
    moved, drift = _angle(own.by_posterior) - first, AFTER_DRIFT * grounds.drifted
    low = np.minimum(first, second) - ALWAYS_BELOW - BELOW_FOR_ONE_ROW * grounds.noise - drift
    high = np.maximum(first, second) + ABOVE + drift
    inferred = Ranged(*(_rate(angle + moved) for angle in ((first + second) / 2, low, high)))
    measured = grounds.measurable & ~np.isnan(own.held_out.value)
    known = measured | (grounds.inferable & ~np.isnan(first))
    accuracy = own.held_out.where(measured, inferred).where(known, ANYTHING)
    bases, possible = np.where(measured, 0, np.where(known, 1, 2)), groups.possible.ravel()
    shares, basis = grounds.share_ranges(), BASES[bases[possible].max()]
    of_possible = Ranged(*(part[possible] for part in accuracy))
    summary = {
        "group_mean_accuracy": _mean(of_possible).figure(),
        "worst_group_accuracy": _least(of_possible).figure(),
        "auc": _auc(own, basis, bool((bases[possible] == 1).any())),
    }
    return {
        **{name: value for name, (value, _) in summary.items()},
        "intervals": {name: interval for name, (_, interval) in summary.items()},
        "basis": basis,
        "groups": [
            {
                "attribute": groups.attributes[group // len(groups.classes)],
                "class": groups.classes[group % len(groups.classes)],
                **dict(zip(("accuracy", "interval"), accuracy.figure(group), strict=True)),
                "basis": BASES[bases[group]],
                **dict(zip(("share", "share_interval"), shares.figure(group), strict=True)),
                "missing_from_train": bool(grounds.missing[group]),
            }
            for group in np.flatnonzero(possible).tolist()
        ],
    }


def _mean(rates: Ranged) -> Ranged:
    """Errors of different groups partly cancel; what is unknown does not."""
    known = ~np.isnan(rates.value)
    total, (below, above) = rates.value[known].sum(), ((end - rates.value)[known] for end in rates[1:])
    low, high = total - np.linalg.norm(below), total + np.linalg.norm(above) + (~known).sum()
    return Ranged(rates.value.mean(), max(low / len(known), 0), min(high / len(known), 1))


def _least(rates: Ranged) -> Ranged:
    """The lowest of many figures is probably an unlucky one, so the upper end has to hold for all."""
    reach = (rates.high - rates.value) * intervals.z_for(len(rates.value)) / intervals.Z_95
    return Ranged(rates.value.min(), rates.low.min(), np.fmin(rates.value + reach, 1).min())


def _auc(opinions: Opinions, basis: str, any_inferred: bool) -> metrics.Figure:
    (held_out, interval), (by_posterior, _) = opinions.held_out_auc, opinions.auc_by_posterior
    if basis == MEASURED and interval:
        return held_out, interval
    if by_posterior is None or not any_inferred:
        return ANYTHING.figure()
    both = _angle([by_posterior, by_posterior if held_out is None else held_out])
    margin = OF_AUC * (1 if basis == INFERRED else 2)
    return Ranged(*_rate(np.array([both.mean(), both.min() - margin, both.max() + margin]))).figure()
