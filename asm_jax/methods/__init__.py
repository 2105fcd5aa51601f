"""Support matching and the baselines. To add one, write a file that defines ``METHOD``, and list it here."""

from importlib import import_module

from asm_jax.methods.method import Method

FILES = (
    "support_matching",
    "erm",
    "within_attribute",
    "dro",
    "gdro",
    "lff",
    "jtt",
    "george",
    "dfr",
    "mim",
    "crm",
    "dann",
    "self_training",
)
METHODS: dict[str, Method] = {
    method.name: method for method in (import_module(f"{__name__}.{file}").METHOD for file in FILES)
}
