"""Score a model on labelled rows, with 95% intervals. A filled-in sheet of suggest is weighted as it was drawn.

python -m asm_jax.evaluate --model=DIR --input=FILE_OR_FOLDER
"""

from asm_jax import command
from asm_jax.progress import printable


def main(arguments: list[str] | None = None) -> None:
    parser = command.model_parser("evaluate", __doc__)
    parser.add_argument(
        "--input", type=command.path, required=True, help="a labelled table, or <attribute>/<class>/ images"
    )
    parser.add_argument(
        "--output", type=command.path, default="evaluation", help="gets .json and .html added (default: evaluation)"
    )
    parser.add_argument("--weight", default="", metavar="COLUMN", help="sampling weights of your own")
    command.add_naming_flags(parser)
    command.add_decision_flags(parser)
    command.add_reading_flags(parser)
    flags = parser.parse_args(arguments)
    with command.with_model(flags) as model:
        from asm_jax import assessment
        from asm_jax.terminal.scores import show_evaluation

        paths, threshold = assessment.files(flags.output), command.threshold(flags, model)
        source, naming = command.source(flags), command.naming(flags, model)
        results = assessment.of_source(model, source, naming, flags.weight, flags.rates, threshold)
        assessment.write(results, model.groups, naming, paths)
        command.show_notices(results["notices"])
        show_evaluation(results, model.groups.classes, naming)
        print("\n" + printable(f"Wrote {paths[0]} and {paths[1]}."))


if __name__ == "__main__":
    main()
