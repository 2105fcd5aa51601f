"""Which settings a run does not read. A user may not override those, and they never clash with a work directory."""

from collections.abc import Iterable, Iterator

from ml_collections import ConfigDict

from asm_jax.balancing import SCHEMES
from asm_jax.balancing.scheme import Scheme
from asm_jax.config import flattened
from asm_jax.data.encoding import KINDS, Encoding
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.sources import SOURCES
from asm_jax.methods import METHODS
from asm_jax.methods.method import Method

STEM = ("encoder.strides", "encoder.colour_blind", "optimiser.colour_penalty")
LAYERS = ("encoder.widths", "encoder.norm", "encoder.activation")


def unread(config: ConfigDict, encoding: Encoding | None = None) -> dict[str, str]:
    """Each such key, and why. Once the data is loaded, its encoding adds the keys of other kinds of input."""
    reasons: dict[str, str] = {}
    for reason, keys in (*_of_others(config), *_switched_off(config), *_of_other_kinds(config, encoding)):
        reasons = dict.fromkeys(keys, reason) | reasons
    return reasons


def _read_by(owners: Iterable[Method | Scheme], config: ConfigDict) -> set[str]:
    names = {name for owner in owners for name in (*owner.settings, *owner.reads)}
    return {key for key in flattened(config) if key in names or key.partition(".")[0] in names}


def _of_others(config: ConfigDict) -> Iterator[tuple[str, Iterable[str]]]:
    """The keys of the methods, schemes and sources that were not chosen."""
    method, data = METHODS[config.method], config.data
    read = _read_by([method, SCHEMES[method.scheme(config)]], config)
    if method.balancing:  # any baseline learns from hidden labels if it is given them
        read.add("hidden_labels")
    else:
        yield f"with balancing={config.balancing}", _read_by(SCHEMES.values(), config) - read
    yield f"with method={config.method}", _read_by([*METHODS.values(), *SCHEMES.values()], config) - read
    if not callable(data.source):
        others = set(data) - {"source", *SOURCES[data.source].reads}
        yield f"with data.source={data.source}", [f"data.{name}" for name in others]


def _switched_off(config: ConfigDict) -> Iterator[tuple[str, Iterable[str]]]:
    encoder, method = config.encoder, METHODS[config.method]
    pretrains = "clustering.pretrain_steps" in _read_by([method, SCHEMES[method.scheme(config)]], config)
    decodes = pretrains or ("loss" in method.settings and config.loss.reconstruction)
    own, published = encoder.module is not None, encoder.design == "published"
    for applies, reason, keys in [
        (not config.data.crop, "without data.crop", ["data.crop_centre"]),
        (config.data.tfds, "with data.tfds", ["data.mirror"]),
        (config.method == "erm", "with method=erm", ["report.baseline"]),
        (not decodes, "with loss.reconstruction=0", ["loss.pixels"]),
        (not config.loss.adversarial, "with loss.adversarial=0", ["stop_gradient"]),
        (config.within_class, "with within_class", ["stop_gradient"]),
        (
            config.discriminator.pooling == "instance",
            "with discriminator.pooling=instance",
            ["discriminator.attention_size"],
        ),
        (not encoder.backbone, "without encoder.backbone", ["encoder.frozen", "optimiser.backbone_rate"]),
        (not (encoder.backbone and encoder.frozen), "without a frozen encoder.backbone", ["encoder.details"]),
        (encoder.backbone, "with encoder.backbone", STEM),
        (encoder.frozen, "with a frozen backbone", ["optimiser.backbone_rate"]),
        (published, "with encoder.design=published", STEM),
        (own, "with an encoder of your own", STEM if decodes else (*STEM, *LAYERS)),
        (not encoder.colour_blind, "without encoder.colour_blind", ["optimiser.colour_penalty"]),
    ]:
        if applies:
            yield reason, keys


def _of_other_kinds(config: ConfigDict, encoding: Encoding | None) -> Iterator[tuple[str, Iterable[str]]]:
    of_any_kind = {key for kind in KINDS.values() for key in kind.settings}
    if config.encoder.backbone and config.encoder.frozen:
        # What learns is given a table of features; the images are only read, and passed through the backbone.
        of_training = {key for key in of_any_kind if key.startswith(("augment.", "loss."))}
        yield "with a frozen backbone", of_training - set(TableEncoding.settings)
        of_any_kind -= of_training
    if encoding:
        yield f"because the data is {encoding.noun}", of_any_kind - set(encoding.settings)
        yield "without a column of text", () if encoding.texts else ["encoder.text"]
