"""Predict with an exported model: one output row for each input row, in order.

python -m asm_jax.predict --model=DIR --input=FILE_OR_FOLDER --output=FILE.csv
"""

from asm_jax import command


def main(arguments: list[str] | None = None) -> None:
    parser = command.model_parser("predict", __doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--input", type=command.path, help=command.INPUT)
    source.add_argument("--serving", action="store_true", help="write a jax.export artefact, and no predictions")
    parser.add_argument("--output", type=command.path, required=True)
    parser.add_argument("--id", default="", help="a column to copy to the output")
    command.add_decision_flags(parser)
    command.add_reading_flags(parser)
    flags = parser.parse_args(arguments)
    if flags.serving and flags.threshold:
        parser.error("--serving writes a function that gives probabilities, so --threshold would be ignored")
    with command.with_model(flags) as model:
        from asm_jax import prediction

        if flags.serving:
            print(prediction.write_serving(model, flags.output, flags.rates))
            return
        threshold = command.threshold(flags, model)
        rows, notices = prediction.write(model, command.source(flags), flags.output, flags.id, flags.rates, threshold)
        command.show_notices(notices)
        print(f"Wrote {rows:,} predictions to {flags.output}{' (from an oracle model)' * model.oracle}.")


if __name__ == "__main__":
    main()
