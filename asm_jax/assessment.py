"""Score a saved model on labelled rows: a file, a folder of images, a filled-in sheet, or arrays."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int, UInt32

from asm_jax import inputs
from asm_jax.data import fingerprints
from asm_jax.data.files.storage import replace_file
from asm_jax.data.files.table import Table
from asm_jax.data.names import some
from asm_jax.data.own import coding, sheets
from asm_jax.data.sets import NO_ATTRIBUTE, UNKNOWN, Groups, Naming
from asm_jax.errors import UserError
from asm_jax.evaluation import pages, scoring
from asm_jax.evaluation.scoring import Outputs
from asm_jax.models.rowwise import map_rows
from asm_jax.models.trained import TrainedModel

MARKS = {".json": '"evaluated":', ".html": 'id="evaluation"'}
"""By which an earlier evaluation's files are known."""


def attributes_of(groups: Groups, table: Table, names: Sequence[str]) -> Int[np.ndarray, " rows"]:
    """A model that was fitted without an attribute needs none, but one that is given is never passed over."""
    found = coding.attributes(groups, table, names)
    return np.where(found == UNKNOWN, 0, found) if groups.attributes == (NO_ATTRIBUTE,) else found


def scores(
    model: TrainedModel,
    outputs: Outputs,
    prints: UInt32[np.ndarray, " rows"],
    positions: Int[np.ndarray, " rows"],
    origin: str,
    notices: list[str],
    blank: int = 0,
) -> dict[str, Any]:
    """Of the rows that have a class and a weight, and did not train the model.

    ``positions`` are in the pool. ``blank`` counts any rows without a class that have been left out already.
    """
    if blank := blank + int(np.count_nonzero(outputs.classes == UNKNOWN)):
        notices.append(f"{blank:,} rows of {origin} have no class, and are not scored.")
    used = (outputs.classes != UNKNOWN) & (outputs.weights is None or outputs.weights > 0)
    if not used.any():
        raise UserError(f"No row of {origin} has a class, so there is nothing to score. Fill some in, and save it.")
    if model.memory and (known := model.memory.trained_rows):
        trained, exact = known.among(prints[used], positions[used]), isinstance(known, fingerprints.TrainedRows)
        if trained.all():
            raise UserError(
                f"Every labelled row of {origin} has trained this model, so its accuracy there would say nothing. "
                "Score the model from before these labels, or label new rows from suggest."
            )
        notices += [scoring.left_out(trained, origin, exact)] if trained.any() else []
        if not trained.any() and known.matches(prints[used]).all():
            cause = "The inputs take so few values" if exact else "An exported model keeps so little"
            notices.append(
                f"{cause} that the rows of {origin} cannot be told from those that trained the model. The figures "
                "hold only if they are others."
            )
        used[used] = ~trained
    else:
        notices.append("This model has no record of the rows that trained it. The figures hold only if these did not.")
    outputs = outputs.subset(used)
    for code, what in (
        (UNKNOWN, "no attribute"),
        (coding.FOREIGN, f"an attribute that is none of {some(model.groups.attributes)}"),
    ):
        if count := np.count_nonzero(outputs.attributes == code):
            notices.append(f"{count:,} rows of {origin} have {what}, and count in the overall figures only.")
    outputs = replace(outputs, attributes=np.maximum(outputs.attributes, UNKNOWN))
    return outputs.scores(model.groups, model.memory.missing if model.memory else None)


def of_source(
    model: TrainedModel, source: inputs.Source, naming: Naming, weight: str, rates: str, threshold: float | None
) -> dict[str, Any]:
    """What the JSON file holds. The input is streamed, and only its labelled rows are encoded."""
    function, groups, file = model.probability_function(rates), model.groups, inputs.opened(model, source)
    parts, prints, positions, blank = [], [], [], 0
    # Training's attribute may be absent, but not one that the user has named in its place.
    absent = [name for name in naming.attributes if model.memory and name not in model.memory.naming.attributes]
    for table in file.labelled(naming, [weight or sheets.WEIGHT, sheets.ROW]):
        absent = [name for name in absent if name not in table]
        if naming.label not in table:
            raise UserError(
                f"{table.origin} has no column {naming.label!r}. Name the column of classes with --label. "
                f"It has {some(table.names, 20)}."
            )
        classes = coding.classes(groups, table, naming.label)
        if len(filled := np.flatnonzero(classes != UNKNOWN)) < len(table):
            blank, table = blank + len(table) - len(filled), table.take(filled)
        if len(table):
            encoded = file.encode(table, weights := sheets.weights(table, weight))
            probabilities, attributes = map_rows(function, encoded), attributes_of(groups, table, naming.attributes)
            predictions = scoring.decisions(probabilities, threshold)
            parts.append(Outputs(predictions, probabilities, classes[filled], attributes, weights))
            prints.append(fingerprints.of_rows(model.network.encoding, encoded))
            positions.append(sheets.row_numbers(table) - 1)
    if absent:
        raise UserError(f"{source.path} has no column {absent[0]!r}. It has {some(table.names, 20)}.")
    if not parts:
        raise UserError(f"No row of {source.path} has a class in {naming.label!r}. Fill some in, and save it.")
    outputs, notices, origin = Outputs.joined(parts), file.notices(), str(source.path)
    return {
        "evaluated": origin,
        "oracle": model.oracle,
        "weighted": outputs.weights is not None,
        "rates": rates,
        "threshold": threshold,
        "notices": notices,
        "test": scores(model, outputs, np.concatenate(prints), np.concatenate(positions), origin, notices, blank),
    }


def files(output: Path) -> list[Path]:
    """The JSON file and the report. Neither may replace anything but an earlier evaluation's."""
    stem = output / "evaluation" if output.is_dir() else output.with_suffix("") if output.suffix in MARKS else output
    paths = [stem.with_name(stem.name + suffix) for suffix in MARKS]
    for path in paths:
        pages.refuse_overwriting(path, MARKS[path.suffix], "an evaluation")
    return paths


def write(results: dict[str, Any], groups: Groups, naming: Naming, paths: Sequence[Path]) -> None:
    title = f"Accuracy on {Path(results['evaluated']).resolve().name}"
    page = pages.render(
        "evaluation.html", title=title, oracle=results["oracle"], results=results, groups=groups, naming=naming
    )
    for path, content in zip(paths, (json.dumps(results, indent=1, allow_nan=False) + "\n", page), strict=True):
        replace_file(path, content.encode(errors="replace"))
