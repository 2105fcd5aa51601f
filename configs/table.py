"""Your own tables: CSV, Parquet, workbooks or JSON Lines, with any text in them. See docs/tables.md.

    python -m asm_jax.train --config=table --config.data.labelled=labelled.csv \\
        --config.data.deployment=unlabelled.csv --config.data.label=income --config.data.attribute=sex
"""

from asm_jax.config import TABLES, recipe

get_config = recipe(TABLES, {"data": {"source": "table"}})
