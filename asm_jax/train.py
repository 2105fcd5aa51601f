"""Train, evaluate and export a model. Run the same command again to resume.

python -m asm_jax.train --config=NAME_OR_FILE[:paper] [--workdir=DIR] [--config.KEY=VALUE ...]
"""

import argparse
import gc
import shlex
import sys
import time

from asm_jax.command import clear_errors, keep_compiled_code, path
from asm_jax.errors import UserError

SETTINGS = """\
settings, each given as --config.KEY=VALUE (docs/settings.md has them all):
  data.labelled      your labelled table; or a folder of <attribute>/<class>/ images
  data.deployment    unlabelled rows or images, from all the groups that the model will meet
  data.test          labelled rows to score the model on (optional)
  data.answers       deployment rows labelled since: the filled-in sheet of asm_jax.suggest, or several joined by commas
  data.label         a table's column to predict
  data.attribute     its column that the classes must not be confused with, such as sex; leave it out for suggestions
  data.ignore        its columns to leave out, joined by commas
  encoder.backbone   for images: dinov2-small (the default for photographs), resnet18, resnet50 or none
  encoder.text       the sentence encoder for columns of free text, by hub name or folder
  method             asm (the default), or a baseline such as erm
  steps              how long the main stage trains
  seed               of the splits, the weights and the bags
  report.show_data   put images in report.html

examples:
  python -m asm_jax.train --config=digits
  python -m asm_jax.train --config=table --workdir=income \\
      --config.data.labelled=labelled.csv --config.data.deployment=unlabelled.csv \\
      --config.data.label=income --config.data.attribute=sex
"""


def main(arguments: list[str] | None = None) -> None:
    started = time.perf_counter()
    parser = argparse.ArgumentParser(
        "python -m asm_jax.train",
        description=__doc__,
        epilog=SETTINGS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--config", type=path, required=True, help="table, images, a benchmark such as digits, or a Python file"
    )
    parser.add_argument("--workdir", type=path, help="where results go; by default, a folder under runs/")
    cluster = parser.add_argument_group("several processes")
    cluster.add_argument("--distributed", action="store_true", help="let JAX find the others, as under Slurm")
    cluster.add_argument("--coordinator", metavar="HOST:PORT", help="the address of process 0")
    cluster.add_argument("--processes", type=int)
    cluster.add_argument("--process-id", type=int)
    flags, settings = parser.parse_known_args(arguments)
    with clear_errors():
        from rich.console import Console

        from asm_jax import config, run
        from asm_jax.data.names import listing
        from asm_jax.data.own.attribute_search import NoAttribute
        from asm_jax.training import processes

        place = flags.coordinator, flags.processes, flags.process_id
        if flags.distributed or place != (None, None, None):
            processes.join(*place)
        processes.check_devices()
        keep_compiled_code()
        console = Console(highlight=False)
        if not console.is_terminal:
            console.width = 200
        try:
            run.run(config.read(str(flags.config)), parse_settings(settings), flags.workdir, console, started)
        except NoAttribute as error:
            if not error.likeliest:
                raise
            words = [
                *(sys.argv[1:] if arguments is None else arguments),
                f"--config.data.attribute={listing(error.likeliest)}",
            ]
            raise UserError(f"{error} To train with the first: {parser.prog} {shlex.join(words)}") from error


def parse_settings(words: list[str]) -> dict[str, str]:
    """Read ``--config.KEY=VALUE`` and ``--config.KEY VALUE``. A key alone means True."""
    settings, rest = {}, list(words)
    while rest:
        word = rest.pop(0)
        if not word.startswith("--config."):
            raise UserError(f"Cannot understand {word!r}. Settings are written --config.KEY=VALUE.")
        key, has_value, value = word.removeprefix("--config.").partition("=")
        settings[key] = value if has_value else rest.pop(0) if rest and not rest[0].startswith("--") else "True"
    return settings


if __name__ == "__main__":
    # Importing and tracing make millions of objects that stay, and that Python would search again and again.
    gc.set_threshold(200_000)
    main()
    gc.freeze()
