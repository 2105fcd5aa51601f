"""Attributes that are recorded in part, continuous, or not known at all."""

import shlex

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, configured, people, run, table_settings, without_rich_women

from asm_jax import SupportMatchingClassifier, experiment, train
from asm_jax.data import attributes
from asm_jax.data.own import arrays
from asm_jax.data.own.attribute_search import NoAttribute

LABELLED = without_rich_women(people(2000, 0))


def load(labelled, deployment=None, test=None, **settings):
    files = table_settings(".", labelled, deployment, test)
    return experiment.load(configured("table", files | {f"data.{key}": value for key, value in settings.items()}))


def test_rows_without_an_attribute_get_a_likely_one_and_a_missing_group_stays_missing():
    recorded = LABELLED.index % 10 == 0
    problem = load(LABELLED.assign(sex=LABELLED.sex.where(recorded))).problem
    assert (len(problem.labelled), len(problem.without_attribute)) == (recorded.sum(), (~recorded).sum())
    whole = attributes.completed(problem, np.random.default_rng(0))
    assert (whole.labelled.attributes[recorded.sum() :] == (LABELLED.sex[~recorded] == "male")).mean() > 0.93
    np.testing.assert_array_equal(whole.missing, problem.missing)


def test_the_classes_of_rows_without_an_attribute_are_learnt():
    # The few rows that have an attribute say nothing of the class.
    labelled = LABELLED.assign(
        sex=LABELLED.sex.where(LABELLED.index < 30), size=LABELLED["size"].where(LABELLED.index >= 30, 1.5)
    )
    settings = table_settings(".", labelled) | QUICK | {"report.baseline": False}
    assert run("table", "w", settings)["test"]["worst_group_accuracy"] > 0.8


@pytest.mark.parametrize(("mark", "settings"), [(",", {}), (".", {"decimal": ","})])
def test_an_attribute_is_read_with_the_decimal_mark_of_its_file(mark, settings):
    pay = np.arange(300) % 60 * 1000 + 20_000
    table = people(300, 0).assign(pay=[f"{one:,}".replace(",", ".") for one in pay])
    files = table_settings(".") | {"data.test": "", "data.attribute": "pay", "data.attribute_edges": "30000"}
    for name in ("labelled", "deployment"):
        table.to_csv(f"{name}.csv", index=False, sep=";", decimal=mark)
    problem = experiment.load(configured("table", files | {f"data.{k}": v for k, v in settings.items()})).problem
    np.testing.assert_array_equal(problem.labelled.attributes, pay >= 30_000)


def test_the_deployment_attributes_columns_are_found_by_name():
    both, inputs = pd.DataFrame({"old": LABELLED.index % 2, "urban": LABELLED.index % 5 == 0}), LABELLED[["size"]]
    inputs = arrays.checked(inputs, "X")
    given = arrays.Given(inputs, LABELLED.income, both, inputs, both[["urban", "old"]], None)
    problem = arrays.dataset(configured("table").data, given, None).problem
    np.testing.assert_array_equal(problem.deployment.attributes, problem.labelled.attributes)


def aged(rows, seed):
    return people(rows, seed).assign(age=np.random.default_rng(seed + 9).integers(20, 80, rows)).drop(columns="sex")


@pytest.mark.parametrize(
    ("edges", "names"),
    [
        ("", ("under 35", "35 to under 50", "50 to under 65", "65 or more")),
        ("30,100", ("under 30", "30 to under 100")),
        ("none", tuple(map(str, range(20, 80)))),
    ],
)
def test_a_continuous_attribute_is_cut_into_ranges_that_are_shown(edges, names):
    labelled = aged(6000, 0).assign(age=np.arange(6000) % 60 + 20)
    deployment = labelled.drop(columns="income")
    dataset = load(labelled, deployment, aged(500, 2), attribute="age", attribute_edges=edges)
    assert dataset.problem.groups.attributes == names
    assert any(names[0] in notice and "cut into ranges" in notice for notice in dataset.notices) == (edges != "none")
    first = {"": 35, "30,100": 30, "none": 21}[edges]
    np.testing.assert_array_equal(dataset.test.attributes == 0, aged(500, 2).age < first)
    np.testing.assert_array_equal(dataset.problem.deployment.attributes == 0, deployment.age < first)


@pytest.mark.parametrize("recorded", [True, False])
def test_without_an_attribute_the_command_names_it_and_its_advice_runs(recorded, capsys):
    deployment = people(2000, 1).drop(columns=["income"] + ["sex"] * (not recorded))
    settings = table_settings(".", LABELLED, deployment) | {"method": "erm", "steps": 25}
    del settings["data.attribute"]
    with pytest.raises(SystemExit, match="2"):
        run("table", "w", settings)
    message, _, command = capsys.readouterr().err.partition("To train with the first: python -m asm_jax.train")
    assert f"(1) 'sex': female is in {(LABELLED.sex == 'female').sum()} labelled" in message
    assert "never has the class high" in message
    train.main(shlex.split(command))
    assert "MISSING" in capsys.readouterr().out


def test_a_class_that_a_value_cannot_have_is_not_called_missing():
    def towns(seed):
        table = people(2000, seed)
        return table[(table.town != "Hull") | (table.income == "low")]

    with pytest.raises(ValueError, match="no group seems to be missing"):
        SupportMatchingClassifier().fit(towns(0), towns(0).income, X_deployment=towns(1).drop(columns="income"))


@pytest.mark.parametrize(
    ("name", "label", "attribute", "missing"),
    [("bank", "y", "contact", ("unknown", "yes")), ("telco", "Churn", "Senior Citizen", ("Yes", "Yes"))],
)
def test_the_true_attribute_of_a_real_table_comes_first(real_data, name, label, attribute, missing):
    table = pd.read_csv(real_data / "tables" / f"{name}.csv.gz", sep=None, engine="python").sample(
        frac=1, random_state=0
    )
    labelled, deployment = table[::2], table[1::2].drop(columns=label)
    labelled = labelled[(labelled[attribute] != missing[0]) | (labelled[label] != missing[1])]
    with pytest.raises(NoAttribute) as error:
        load(labelled, deployment, label=label, attribute="")
    assert error.value.likeliest == attribute


def test_ranges_follow_the_deployment_set_and_can_be_of_dates():
    young = aged(2000, 0).query("age < 38")
    assert load(young, aged(2000, 1), young, attribute="age").problem.missing[-2:].all()
    born = aged(2000, 0).assign(age=pd.date_range("2000-01-01", periods=2000))
    assert load(born, born, born, attribute="age").problem.groups.attributes[0] == "under 2001-05-15"
