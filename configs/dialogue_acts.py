"""Text: what a speaker does in a turn of dialogue, by ten domains, each of which lacks two of the five acts.

python -m asm_jax.train --config=dialogue_acts --config.data.root=DATA
"""

from asm_jax.config import TABLES, recipe

ACTS = ("INFORM", "INFORM_INTENT", "REQUEST", "REQUEST_ALTS", "SELECT")
DOMAINS = ("Buses", "Events", "Flights", "Homes", "Hotels", "Movies", "RentalCars", "Restaurants", "Services", "Travel")
MISSING = ",".join(f"{domain}:{ACTS[(2 * a + i) % len(ACTS)]}" for a, domain in enumerate(DOMAINS) for i in (0, 1))

get_config = recipe(TABLES, {"data": {"source": "dialogue_acts", "missing": MISSING}})
