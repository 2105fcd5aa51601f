import os
import tempfile
from pathlib import Path

# One cache for the whole suite, set before JAX starts: most of the suite's time is compilation.
if "ASM_JAX_TEST_SCRATCH" not in os.environ:
    _scratch = tempfile.TemporaryDirectory(prefix="asm_jax_tests")
    os.environ["ASM_JAX_TEST_SCRATCH"] = _scratch.name
os.environ.update(
    ASM_JAX_CACHE=os.environ["ASM_JAX_TEST_SCRATCH"],
    JAX_COMPILATION_CACHE_DIR=os.path.join(os.environ["ASM_JAX_TEST_SCRATCH"], "compiled"),  # noqa: PTH118
    JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
    JAX_NUMPY_RANK_PROMOTION="raise",
    NO_GCE_CHECK="true",
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
)
os.environ.pop("ASM_JAX_DATA", None)
# JAX_PLATFORMS=cuda,cpu runs the suite on a GPU, which its processes then share.
if os.environ.setdefault("JAX_PLATFORMS", "cpu") == "cpu":
    os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=1"
else:
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", JAX_DEFAULT_MATMUL_PRECISION="highest")  # for references

import numpy as np
import pytest
from hypothesis import settings
from jaxtyping import install_import_hook

install_import_hook(
    [
        "asm_jax.core.losses",
        "asm_jax.core.ranking",
        "asm_jax.data.kinds.images",
        "asm_jax.data.kinds.tables",
        "asm_jax.models.layers",
        "asm_jax.models.discriminator",
        "asm_jax.models.images",
        "asm_jax.models.tables",
        "asm_jax.evaluation.metrics",
    ],
    "beartype.beartype",
)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    root = Path(__file__).parents[2] / "shared" / "data"
    if not root.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return root


@pytest.fixture(scope="session")
def generated_data(tmp_path_factory):
    import public_files  # after the import hook

    root, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    public_files.write_adult(root, public_files.adult_table(rng))
    public_files.write_acs(root, rng)
    public_files.write_mnist(root, rng)
    return root


@pytest.fixture(autouse=True)
def _own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
