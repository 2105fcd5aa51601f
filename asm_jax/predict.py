"""Predict with an exported model: one output row for each input row, in order.

python -m asm_jax.predict --model=DIR --input=FILE_OR_FOLDER --output=FILE.csv
"""

import argparse
from pathlib import Path

from asm_jax.command import clear_errors, keep_compiled_code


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
    flags = parser.parse_args(arguments)
    with clear_errors():
        from asm_jax import prediction
        from asm_jax.data.files.storage import replace_file
        from asm_jax.models.trained import TrainedModel

        keep_compiled_code()
        model = TrainedModel.load(flags.model.expanduser())
        if flags.serving:
            replace_file(flags.output.expanduser(), model.serving_artefact(flags.rates))
        else:
            rows = prediction.write(model, flags.input.expanduser(), flags.output.expanduser(), flags.id, flags.rates)
            print(f"Wrote {rows:,} predictions to {flags.output}{' (from an oracle model)' * model.oracle}.")


if __name__ == "__main__":
    main()
