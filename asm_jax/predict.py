"""Predict with an exported model: one output row for each input row, in order.

python -m asm_jax.predict --model=DIR --input=FILE_OR_FOLDER --output=FILE.csv
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from rich.console import Console

from asm_jax.command import clear_errors, keep_compiled_code
from asm_jax.progress import printable, shown_on


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m asm_jax.predict", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", type=Path, required=True, help="a work directory, or an exported model")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--input", type=Path, help="a table; or a folder of images, or a table of their paths")
    source.add_argument("--serving", action="store_true", help="write a jax.export artefact, and no predictions")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--id", default="", help="a column to copy to the output")
    parser.add_argument(
        "--rates",
        choices=["balanced", "deployment"],
        default="balanced",
        help="treat groups as equally common, or use the deployment set's estimated rates",
    )
    parser.add_argument("--accept", default="", metavar="COLUMNS", help="use these even if nothing like training's")
    parser.add_argument("--decimal", choices=[".", ","], default="", help="the decimal mark, if it is in doubt")
    parser.add_argument("--day-first", action=argparse.BooleanOptionalAction, help="whether 01/02/2024 is in February")
    parser.add_argument("--config", metavar="FILE", help="the config file, if the model has an encoder of your own")
    flags = parser.parse_args(arguments)
    with clear_errors():
        from asm_jax import prediction
        from asm_jax.data.files.table import Conventions
        from asm_jax.data.names import listed
        from asm_jax.models.trained import TrainedModel

        keep_compiled_code()
        encoder = _own_encoder(flags.config) if flags.config else None
        model, output = TrainedModel.load(flags.model.expanduser(), encoder), flags.output.expanduser()
        if flags.serving:
            print(prediction.write_serving(model, output, flags.rates))
            return
        conventions = Conventions(flags.decimal, flags.day_first)
        given = prediction.Source(flags.input.expanduser(), flags.id, listed(flags.accept), conventions)
        with shown_on(Console(stderr=True, quiet=not sys.stderr.isatty())):
            rows, notices = prediction.write(model, given, output, flags.rates)
        for notice in notices:
            print(f"notice: {printable(notice)}", file=sys.stderr)
        print(f"Wrote {rows:,} predictions to {flags.output}{' (from an oracle model)' * model.oracle}.")


def _own_encoder(name: str) -> Any:
    from asm_jax import config  # only here, since it imports all of training

    return config.load(name).encoder.module


if __name__ == "__main__":
    main()
