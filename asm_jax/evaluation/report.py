"""One self-contained page about a run. Unless asked, it holds none of the user's images, and never a cell."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from asm_jax.core.bags import Membership, Pools, balanced_slots
from asm_jax.data.sets import Dataset
from asm_jax.evaluation import advice, figures, pages
from asm_jax.models.network import Codes
from asm_jax.models.trained import TrainedModel, encode_rows

POINTS_A_SET = 500
EXAMPLES = 12
ATTENTION_BAG = 24
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c6d31", "#6a3d9a", "#999933", "#888888")


@dataclass(frozen=True)
class Insight:
    """What a method can show of itself, beyond its predictions."""

    posterior: Membership | None = None
    decode: Callable[[Codes], Float[np.ndarray, "rows ..."]] | None = None
    attention: Callable[[Float[np.ndarray, "rows z"]], Float[np.ndarray, " rows"]] | None = None


def render(
    title: str,
    results: Mapping[str, Any],
    dataset: Dataset,
    model: TrainedModel,
    insight: Insight,
    curves: Mapping[str, Mapping[str, Mapping[int, float]]],
    show_data: bool,
) -> str:
    problem, rng = dataset.problem, np.random.default_rng(0)
    picture = problem.encoding.picture
    return pages.render(
        "report.html",
        title=title,
        oracle=results["oracle"],
        results=results,
        advice=advice,
        problem=problem,
        groups=problem.groups,
        counts=problem.groups.count(problem.labelled)[problem.groups.possible],
        missing=problem.missing,
        show_data=show_data,
        images=picture is not None,
        curves={stage: {name: figures.curve(line) for name, line in lines.items()} for stage, lines in curves.items()},
        scatter=_scatter(dataset, model, insight.posterior, rng),
        gallery=_gallery(dataset, model, insight, picture, rng) if picture and show_data else None,
    )


def _scatter(
    dataset: Dataset, model: TrainedModel, posterior: Membership | None, rng: np.random.Generator
) -> dict[str, Any]:
    problem = dataset.problem
    groups = problem.groups
    labelled = problem.labelled.subset(rng.permutation(len(problem.labelled))[:POINTS_A_SET])
    chosen = rng.permutation(len(problem.deployment))[:POINTS_A_SET]
    z = np.concatenate([model.transform(rows) for rows in (labelled.rows, problem.deployment.rows.subset(chosen))])
    guesses = posterior.likeliest[chosen] if posterior else np.full(len(chosen), -1)
    member = np.concatenate([groups.of(labelled), guesses])
    # Missing groups get the first colours; past the palette, the rest share grey.
    named = np.argsort(~problem.missing.ravel(), stable=True)[: len(COLOURS) - 1].tolist()
    return {
        "points": figures.scatter(z, member, np.arange(len(z)) >= len(labelled)),
        "colours": dict(zip(named, COLOURS, strict=False)),
        "other": COLOURS[-1] if not np.isin(member, named).all() else None,
    }


def _gallery(
    dataset: Dataset,
    model: TrainedModel,
    insight: Insight,
    picture: Callable[[np.ndarray], str],
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Figures 11 and 12 of the 2024 paper, on one balanced bag of deployment rows."""
    problem = dataset.problem
    members = insight.posterior or Membership.hard(np.zeros(len(problem.deployment), int), 1)
    pools = Pools(members)
    slots = balanced_slots(pools.filled[None], 1, ATTENTION_BAG, rng)[0]
    x = problem.deployment.rows.take(pools.draw(slots, rng))
    z, code = encode_rows(model.network, model.params, x)
    gallery: dict[str, Any] = {"reconstructions": {}, "attention": []}
    if insight.decode:
        # Each row takes the mean of the codes far from its own. The very furthest is an outlier, and decodes badly.
        distances = np.linalg.norm(code[:, None] - code[None], axis=-1)
        far = (distances >= distances.max(1, keepdims=True) / 2).astype(code.dtype)
        variants = {
            "Rebuilt": Codes(z, code),
            "Code swapped": Codes(z, far @ code / far.sum(1, keepdims=True)),
            "Code zeroed": Codes(z, 0 * code),
            "z zeroed": Codes(0 * z, code),
        }
        pictures = {"Original": x} | {name: np.asarray(insight.decode(codes)) for name, codes in variants.items()}
        gallery["reconstructions"] = {name: list(map(picture, row[:EXAMPLES])) for name, row in pictures.items()}
    if insight.attention:
        weights = np.asarray(insight.attention(z))
        gallery["attention"] = [
            {"picture": picture(x[row]), "weight": weights[row], "level": weights[row] / weights.max()}
            for row in np.argsort(slots, stable=True)
        ]
    return gallery
