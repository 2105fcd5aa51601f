"""Texts to vectors of length one, with a sentence encoder from the Hugging Face hub or a folder."""

import bisect
import dataclasses
import functools
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
import safetensors.numpy
from jaxtyping import Array, Float, Int

from asm_jax import progress
from asm_jax.data.files.downloads import model_file
from asm_jax.data.files.storage import replace_file
from asm_jax.errors import UserError
from asm_jax.models import compilation
from asm_jax.models.pretrained import weights
from asm_jax.models.pretrained.bert import SHORTEST, Bert

FILES = ("config.json", "sentence_bert_config.json", "1_Pooling/config.json", "tokenizer.json", "model.safetensors")
ROW_LENGTHS = (64, 128, 256, 512)
"""Texts are packed into rows of these lengths, so that little is padding and few shapes are compiled."""
CPU_TOKENS, ACCELERATOR_TOKENS = 2**10, 2**15
"""For each device in a call."""


@functools.partial(compilation.jit, static_argnums=0)
def _embed(bert: Bert, params: Any, packed: Int[Array, "rows 3 tokens"]) -> Float[Any, "rows texts width"]:
    return bert.apply({"params": params}, packed)


class SentenceEncoder:
    """It holds its files' content, so that a saved or pickled model needs no network."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        from tokenizers import Tokenizer

        self.files = files
        described, sentence, pooling = (json.loads(files[name]) for name in FILES[:3])
        modes = {name for name, chosen in pooling.items() if name.startswith("pooling_mode") and chosen}
        if (described["model_type"], described["hidden_act"]) != ("bert", "gelu"):
            raise ValueError(f"it is of the type {described['model_type']}, and not BERT with GELU")
        if modes not in ({"pooling_mode_mean_tokens"}, {"pooling_mode_cls_token"}):
            raise ValueError("it pools neither by the mean nor by the first token")
        sizes = {field.name: described[field.name] for field in dataclasses.fields(Bert) if field.name in described}
        self.bert = Bert(**sizes, pools_first_token="pooling_mode_cls_token" in modes)
        self.longest = min(sentence["max_seq_length"], self.bert.max_position_embeddings, ROW_LENGTHS[-1])
        self._lower = sentence.get("do_lower_case", False)
        self._tokenizer = Tokenizer.from_str(files["tokenizer.json"].decode()).compile()

    def __reduce__(self) -> tuple[type, tuple[Mapping[str, bytes]]]:
        return type(self), (self.files,)

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(hashlib.sha256(self.files[name]).digest() for name in FILES)).hexdigest()[:32]

    @classmethod
    def load(cls, name: str) -> Self:
        """A name without an owner is one of sentence-transformers'."""
        full = name if "/" in name or Path(name).expanduser().is_dir() else f"sentence-transformers/{name}"
        advice = "For encoder.text, give a sentence-transformers model on the hub, or a folder with its files."
        try:
            return cls({file: model_file(full, file).read_bytes() for file in FILES})
        except UserError as error:
            raise UserError(f"{error} {advice} To do without the text, list its column in data.ignore.") from error
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"Cannot use the sentence encoder {name}: {error}. {advice}") from error

    @classmethod
    def of_folder(cls, folder: Path) -> Self:
        """The copy in an exported model."""
        try:
            return cls({file: (folder / file).read_bytes() for file in FILES})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"Cannot open the sentence encoder in {folder}: {error}") from error

    def save(self, folder: Path) -> None:
        for name, content in self.files.items():
            replace_file(folder / name, content)

    @functools.cached_property
    def _params(self) -> Any:
        try:
            saved = safetensors.numpy.load(self.files["model.safetensors"])
            return weights.converted(self.bert, jax.ShapeDtypeStruct((1, 3, SHORTEST), np.int32), saved)
        except (KeyError, ValueError, safetensors.SafetensorError) as error:
            raise UserError(f"The sentence encoder's weights do not fit its config.json: {error}") from error

    def tokens(self, texts: Sequence[str]) -> tuple[list[list[int]], list[bool]]:
        """Each text's ids, and whether it had to be cut."""
        from tokenizers import Truncation

        texts = [text.lower() for text in texts] if self._lower else texts
        found = self._tokenizer.encode_batch(texts, padding=None, truncation=Truncation(self.longest + 1))
        ids = [encoding.ids for encoding in found]
        cut = [len(one) > self.longest for one in ids]
        return [one[:-2] + one[-1:] if long else one for one, long in zip(ids, cut, strict=True)], cut

    def embed(self, ids: Sequence[Sequence[int]]) -> Iterator[tuple[list[int], Float[np.ndarray, "texts width"]]]:
        """Positions in ``ids`` and their vectors, a call at a time."""
        mesh = jax.sharding.Mesh(np.array(jax.local_devices()), "devices")
        everywhere, by_row = jax.NamedSharding(mesh, jax.P()), jax.NamedSharding(mesh, jax.P("devices"))
        params = self._params = jax.device_put(self._params, everywhere)
        tokens_a_call = mesh.size * (CPU_TOKENS if jax.default_backend() == "cpu" else ACCELERATOR_TOKENS)
        done = 0
        with progress.bar("Embedding text", len(ids)) as report:
            for length, rows in _calls([len(one) for one in ids], tokens_a_call):
                packed = jax.device_put(_packed(rows, ids, length), by_row)
                pooled = np.asarray(_embed(self.bert, params, packed))
                vectors = np.concatenate([found[: len(row)] for found, row in zip(pooled, rows, strict=True)])
                yield [text for row in rows for text in row], vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
                report(done := done + len(vectors))


def _row_length(longest: int) -> int:
    """A row for two of them leaves little over, but attention costs more in a longer one."""
    return ROW_LENGTHS[bisect.bisect_left(ROW_LENGTHS, max(longest, min(2 * longest, ROW_LENGTHS[-2])))]


def _calls(lengths: Sequence[int], tokens: int) -> Iterator[tuple[int, list[list[int]]]]:
    """Each call's row length, and the texts of its rows. A row always takes the longest text that still fits."""
    waiting: list[list[int]] = [[] for _ in range(ROW_LENGTHS[-1] + 1)]
    for text, length in enumerate(lengths):
        waiting[max(length, SHORTEST)].append(text)
    sizes = [size for size, texts in enumerate(waiting) if texts]
    while sizes:
        length = _row_length(sizes[-1])
        rows: list[list[int]] = [[] for _ in range(tokens // length)]
        for row in rows:
            room = length
            while fitting := bisect.bisect_right(sizes, room):
                room -= (size := sizes[fitting - 1])
                row.append(waiting[size].pop())
                if not waiting[size]:
                    del sizes[fitting - 1]
        yield length, rows


def _packed(rows: Sequence[list[int]], ids: Sequence[Sequence[int]], length: int) -> Int[np.ndarray, "rows 3 tokens"]:
    packed = np.zeros((len(rows), 3, length), np.int32)
    packed[:, 2] = -1
    for row, texts in zip(packed, rows, strict=True):
        start = 0
        for slot, text in enumerate(texts):
            own = row[:, start : (start := start + len(ids[text]))]
            own[0], own[1], own[2] = ids[text], np.arange(own.shape[1]), slot
    return packed
