"""What the two commands share."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from asm_jax.data.files.storage import cache_folder
from asm_jax.errors import Interrupted, TrainingError, UserError
from asm_jax.progress import printable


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
