"""What the commands share. Libraries are imported late, so that help and usage errors come at once."""

import argparse
import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from asm_jax.data.files.storage import cache_folder
from asm_jax.data.names import listed, some, value_key
from asm_jax.errors import Interrupted, TrainingError, UserError
from asm_jax.progress import printable, shown_on

if TYPE_CHECKING:
    from asm_jax.data.sets import Naming
    from asm_jax.inputs import Source
    from asm_jax.models.trained import TrainedModel

INPUT = "a table; or a folder of images, or a table of their paths"


def path(text: str) -> Path:
    """A shell leaves the ~ of ``--flag=~/file`` as it is."""
    return Path(os.path.expanduser(text))  # noqa: PTH111  # which, unlike Path's, lets a file be named ~$book.xlsx


@contextmanager
def clear_errors() -> Iterator[None]:
    """End a failure that the user can act on with one line, and no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label must not crash a terminal that cannot show it
    try:
        yield
    except (UserError, TrainingError, OSError) as error:
        print(f"error: {printable(' '.join(str(error).split()))}", file=sys.stderr)
        sys.exit(143 if isinstance(error, Interrupted) else 2 if isinstance(error, UserError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)


def keep_compiled_code() -> None:
    import jax

    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def model_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"python -m asm_jax.{name}", description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", type=path, required=True, help="a work directory, or an exported model")
    parser.add_argument(
        "--config", type=path, metavar="FILE", help="the config file, if the model has an encoder of your own"
    )
    return parser


@contextmanager
def with_model(flags: argparse.Namespace) -> Iterator["TrainedModel"]:
    with clear_errors(), shown_on(Console(stderr=True, quiet=not sys.stderr.isatty())):
        from asm_jax.models.trained import TrainedModel

        keep_compiled_code()
        encoder = None
        if flags.config:
            from asm_jax import config  # only here, since it imports all of training

            encoder = config.load(str(flags.config)).encoder.module
        yield TrainedModel.load(flags.model, encoder)


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--accept", default="", metavar="COLUMNS", help="use these even if nothing like training's")
    parser.add_argument("--decimal", choices=[".", ","], default="", help="the decimal mark, if it is in doubt")
    parser.add_argument("--day-first", action=argparse.BooleanOptionalAction, help="whether 01/02/2024 is in February")


def source(flags: argparse.Namespace) -> "Source":
    from asm_jax.data.files.table import Conventions
    from asm_jax.inputs import Source

    return Source(flags.input, listed(flags.accept), Conventions(flags.decimal, flags.day_first))


def add_naming_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--label", default="", metavar="COLUMN", help="of the classes, if not named as in training")
    parser.add_argument("--attribute", default="", metavar="COLUMNS", help="the same for the attribute")


def naming(flags: argparse.Namespace, model: "TrainedModel") -> "Naming":
    """A model from before 0.4.0 has no names for its columns, but its work directory may have."""
    from asm_jax.data.sets import Naming

    known, folder = model.memory.naming if model.memory else Naming(), flags.model
    if not model.memory:
        with suppress(OSError, ValueError, KeyError):
            data = json.loads(((folder.parent if folder.name == "model" else folder) / "run.json").read_bytes())
            known = known.renamed(data["config"]["data"]["label"], data["config"]["data"]["attribute"])
    return known.renamed(flags.label, flags.attribute)


def add_decision_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rates",
        choices=["balanced", "deployment"],
        default="balanced",
        help="treat groups as equally common, or use the deployment set's estimated rates",
    )
    parser.add_argument(
        "--threshold",
        metavar="[CLASS:]P",
        help="predict this one of two classes, by default the second, from P upwards",
    )


def threshold(flags: argparse.Namespace, model: "TrainedModel") -> float | None:
    """On the second class's probability."""
    from asm_jax.evaluation.scoring import check_threshold

    if flags.threshold is None:
        return None
    (name, _, value), classes = flags.threshold.rpartition(":"), model.groups.classes
    with suppress(ValueError):
        value = float(value)
    check_threshold(value, classes)
    if not name or value_key(name) == value_key(classes[1]):
        return value
    if value_key(name) != value_key(classes[0]):
        raise UserError(f"--threshold names {name!r}, but the classes are {some(classes)}.")
    return round(1 - value, 12)


def show_notices(notices: list[str]) -> None:
    for notice in notices:
        print(f"notice: {printable(notice)}", file=sys.stderr)
