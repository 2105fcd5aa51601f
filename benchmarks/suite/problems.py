"""The suite's problems. Those kept aside played no part in choosing the default."""

from dataclasses import replace

from asm_jax.data.benchmarks import acs, adult
from benchmarks.scenarios import SCENARIOS, STRESS, Scenario, whole_faces
from benchmarks.suite import changes
from benchmarks.suite.changes import recorded, with_labels
from benchmarks.suite.tasks import BY_POSITION, Reader, Task, file


def _adult(label: str, attribute: str, missing: str, *dropped: str) -> Task:
    return Task(adult.read_table, label, attribute, missing, ("fnlwgt", *dropped))


def _acs(label: str, attribute: str, missing: str, *dropped: str) -> Task:
    codes = tuple(name for name in acs.INPUTS[2:] if name not in dropped)
    return Task(acs.read_table, label, attribute, missing, dropped, codes=codes)


def _text(name: str, *columns: str) -> Reader:
    return lambda data: file(f"text/{name}")(data)[["text", *columns]]


def _recorded(task: Task) -> Task:
    return replace(task, recorded=True)


GAS = Task(file("tables/gas"), "gas", "batch", BY_POSITION, ("concentration",), "batch in (1, 2, 3, 6, 8, 9)")
HEART = Task(file("tables/heart"), "disease", "hospital", "hungarian:1,va:0")
CELLS = Task(
    file("tables/cells"),
    "cell_line",
    "batch",
    "celseq2:H1975,dropseq:H2228",
    where="batch in ('celseq2', 'dropseq')",
)
BANK = Task(file("tables/bank", ";"), "y", "housing", "yes:yes")
TELCO = Task(file("tables/telco"), "Churn", "Senior_Citizen", "Yes:Yes", ("customerID",))
DIABETES = Task(
    file("tables/diabetes"),
    "readmitted != 'NO'",
    "gender",
    "Female:1",
    ("readmitted", "encounter_id"),
    "gender in ('Female', 'Male')",
    related="patient_nbr",
    codes=("admission_type_id", "discharge_disposition_id", "admission_source_id"),
)
STATES = Task(
    file("tables/income_by_state"),
    "income_over_50k",
    "STATE",
    "AL:1,GA:0,MS:1,TN:0",
    codes=("COW", "MAR", "OCCP", "POBP", "RELP", "SEX", "RAC1P"),
)
RACE = replace(
    STATES, attribute="RAC1P", missing="2:1", where="RAC1P in (1, 2)", codes=("COW", "MAR", "OCCP", "POBP", "RELP")
)
PRODUCTS = Task(_text("products", "label", "domain"), "label", "domain", "books:positive")
ACTS = Task(
    _text("dialogue_acts", "act", "domain", "dialogue"),
    "act",
    "domain",
    BY_POSITION,
    where="act in ('AFFIRM', 'INFORM', 'INFORM_INTENT', 'REQUEST', 'SELECT') and domain in ('Buses', 'Events', "
    "'Flights', 'Homes', 'Hotels', 'Media', 'Music', 'RentalCars', 'Restaurants', 'Services')",
    related="dialogue",
    rows_a_group=150,
)
RESTAURANTS = Task(
    _text("restaurants", "sentiment", "service", "food", "original_id"),
    "sentiment",
    "service in ('Positive', 'Negative')",
    "1:positive",
    ("service", "food"),
    "sentiment in ('positive', 'negative')",
    related="original_id",
    rows=6000,
)
LANGUAGES = Task(
    _text("languages", "label", "language", "id"),
    "label",
    "language",
    "english:negative,javanese:positive,sundanese:neutral",
    where="language in ('english', 'indonesian', 'javanese', 'sundanese', 'minangkabau', 'banjarese')",
    related="id",
    sentence_encoder="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
)

_DEVELOPMENT = {
    "gas": GAS,
    "gas_recorded": _recorded(GAS),
    "gas_new_batch": replace(GAS, missing="6:*"),
    "heart": HEART,
    "cells": CELLS,
    "bank_by_housing": BANK,
    "bank_by_contact_recorded": _recorded(replace(BANK, attribute="contact", missing="unknown:yes")),
    "telco_by_age": TELCO,
    "telco_by_contract": replace(TELCO, attribute="Contract", missing="Month-to-month:Yes"),
    "diabetes_by_gender": DIABETES,
    "income_by_state_recorded": _recorded(STATES),
    "income_by_race": RACE,
    "adult_degree_by_sex": _adult("education_num >= 13", "sex", "0:1", "education", "education_num"),
    "adult_long_hours_by_age": _adult("hours_per_week > 40", "age >= 40", "1:0", "hours_per_week", "age"),
    "adult_income_by_marriage": _adult("income", "marital_status == 'Married-civ-spouse'", "1:0", "marital_status"),
    "acs_married_by_nativity": _acs("MAR == 1", "NATIVITY == 2", "1:1", "MAR", "NATIVITY"),
    "acs_degree_by_age_recorded": _recorded(_acs("SCHL >= 21", "AGEP >= 50", "1:1", "SCHL", "AGEP")),
    "products_common": PRODUCTS,
    "products_rare": replace(PRODUCTS, missing="books:negative,electronics:negative"),
    "dialogue_acts": ACTS,
    "restaurants": RESTAURANTS,
    "languages": LANGUAGES,
}
_ASIDE = {
    "gas_other_groups": replace(GAS, missing="1:ethanol,2:acetone,3:ethylene,6:toluene,9:ammonia"),
    "heart_recorded": _recorded(replace(HEART, missing="cleveland:1")),
    "bank_by_marriage": replace(BANK, attribute="marital", missing="married:no"),
    "telco_by_internet_recorded": _recorded(replace(TELCO, attribute="Internet_Service", missing="Fiber optic:No")),
    "income_new_states": replace(STATES, missing="GA:*,MS:*,AK:1"),
    "adult_income_by_race": _adult("income", "race == 'White'", "0:1", "race"),
    "acs_employed_by_sex": _acs("ESR == 1", "SEX == 2", "1:1", "ESR", "SEX"),
    "products_recorded": _recorded(replace(PRODUCTS, missing="kitchen_housewares:positive,apparel:negative")),
    "dialogue_new_domains": replace(ACTS, missing="Flights:*,Music:*,Hotels:REQUEST"),
    "restaurants_by_food": replace(RESTAURANTS, attribute="food in ('Positive', 'Negative')", missing="1:negative"),
    "languages_recorded": _recorded(replace(LANGUAGES, missing="indonesian:positive,banjarese:*")),
}


def _scenarios(tasks: dict[str, Task]) -> dict[str, Scenario]:
    return {
        name: Scenario("table", {"encoder.text": task.sentence_encoder}, source=task) for name, task in tasks.items()
    }


PARTS = {
    "development": _scenarios(_DEVELOPMENT)
    | {"pacs": SCENARIOS["pacs"], "celeba_smiling": SCENARIOS["celeba_whole_no_smiling_women"]},
    "aside": _scenarios(_ASIDE) | {"celeba_open_mouth": whole_faces("Mouth_Slightly_Open", "Male", "1:1")},
    "stress": {name: scenario for name, scenario in STRESS.items() if scenario.config in ("adult", "acs")}
    | {"adult_coinciding_recorded": replace(STRESS["adult_coinciding"], change=recorded)},
    "spoiled": {
        f"{name}_{change.__name__}": Scenario("table", source=_DEVELOPMENT[name], change=change)
        for name in ("adult_degree_by_sex", "bank_by_housing", "products_common", "gas")
        for change in (changes.other_meaning, changes.swapped_labels, changes.shuffled_columns, changes.random_classes)
    },
    "few_labels": {
        f"{name}_{count}_{'easiest' if easiest else 'random'}": Scenario(
            "table", source=_DEVELOPMENT[name], change=with_labels(count, easiest)
        )
        for name in ("adult_income_by_marriage", "restaurants")
        for count, easiest in [
            (0, False),
            (10, False),
            (100, False),
            (500, False),
            (10, True),
            (100, True),
            (500, True),
        ]
    },
}
