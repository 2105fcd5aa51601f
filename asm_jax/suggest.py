"""Draw the rows that are worth labelling, as a sheet to fill in. Its answers can score the model, or train the next.

python -m asm_jax.suggest --model=DIR --input=unlabelled.csv --rows=100 --output=to_label.csv
"""

import shlex

from asm_jax import command
from asm_jax.progress import printable


def main(arguments: list[str] | None = None) -> None:
    parser = command.model_parser("suggest", __doc__)
    parser.add_argument("--input", type=command.path, required=True, help=f"unlabelled rows: {command.INPUT}")
    parser.add_argument("--rows", type=int, default=100, help="how many to draw (default: 100)")
    parser.add_argument("--output", type=command.path, default="to_label.csv", help="the sheet (default: to_label.csv)")
    parser.add_argument("--seed", type=int, default=0, help="another gives another draw")
    command.add_naming_flags(parser)
    command.add_reading_flags(parser)
    flags = parser.parse_args(arguments)
    if flags.seed < 0:
        parser.error("--seed must be 0 or more")
    with command.with_model(flags) as model:
        from asm_jax import suggestion
        from asm_jax.data.names import some

        naming = command.naming(flags, model)
        written = suggestion.write(model, command.source(flags), naming, flags.rows, flags.output, flags.seed)
        command.show_notices(written.notices)
        pictures = f", and their pictures to {written.contact_sheet}" if written.contact_sheet else ""
        shared = "model", "config", "label", "attribute", "accept", "decimal"
        own = [f"--{name}={value}" for name in shared if (value := getattr(flags, name))]
        own += [] if flags.day_first is None else ["--day-first" if flags.day_first else "--no-day-first"]
        for line in (
            f"Wrote {written.rows:,} rows to {flags.output}{pictures}.",
            f"Fill in {naming.label} ({some(model.groups.classes, 20)}) and {'/'.join(naming.attributes)} "
            f"({some(model.groups.attributes, 20)}), from the top down. Then:",
            f"  to score the model:  python -m asm_jax.evaluate {shlex.join([*own, f'--input={flags.output}'])}",
            f"  to train on them:    add {shlex.quote(f'--config.data.answers={flags.output}')} and a new --workdir",
        ):
            print(printable(line))


if __name__ == "__main__":
    main()
