"""Embed the same texts with our sentence encoder and with ONNX Runtime, in turn, on the same cores.

uv run --with onnxruntime python -m benchmarks.text FILE [FILE ...]    # tables with a column named text
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from asm_jax.data.files import table_files
from asm_jax.data.files.downloads import model_file
from asm_jax.models.pretrained.sentences import SentenceEncoder

TOKENS, ROUNDS = 40_000, 3
BATCHES = (8, 32)

Ids = list[list[int]]


def ours(encoder: SentenceEncoder) -> Callable[[Ids], np.ndarray]:
    def embed(ids: Ids) -> np.ndarray:
        vectors = np.empty((len(ids), encoder.bert.hidden_size), np.float32)
        for positions, found in encoder.embed(ids):
            vectors[positions] = found
        return vectors

    return embed


def onnx(batch: int) -> Callable[[Ids], np.ndarray]:
    """With the texts sorted by length, so that little is padding."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model_file("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), options)

    def embed(ids: Ids) -> np.ndarray:
        order, sums = np.argsort(list(map(len, ids))), []
        for chosen in np.split(order, range(batch, len(order), batch)):
            x = np.array([ids[text] + [0] * (len(ids[chosen[-1]]) - len(ids[text])) for text in chosen])
            inputs = {"input_ids": x, "attention_mask": np.sign(x), "token_type_ids": 0 * x}
            sums.append(np.einsum("rt,rtf->rf", np.sign(x).astype(np.float32), session.run(None, inputs)[0]))
        vectors = np.concatenate(sums)[order.argsort()]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return embed


def main(paths: list[str]) -> None:
    encoder = SentenceEncoder.load("all-MiniLM-L6-v2")
    rivals = [ours(encoder), *map(onnx, BATCHES)]
    print("| texts | tokens a text | our tokens a second | ONNX Runtime's | ratio | largest difference |")
    print("| --- " * 6 + "|")
    for path in map(Path, paths):
        texts = table_files.read(path, ["text"])["text"].to_pylist()
        ids, _ = encoder.tokens(np.random.default_rng(0).permutation(np.array(texts, object)).tolist())
        ids = ids[: np.searchsorted(np.cumsum(list(map(len, ids))), TOKENS)]
        seconds, vectors, tokens = np.empty((ROUNDS, len(rivals))), {}, sum(map(len, ids))
        for turn in np.ndindex(seconds.shape):
            started = time.perf_counter()
            vectors[turn[1]] = rivals[turn[1]](ids)
            seconds[turn] = time.perf_counter() - started
        own, *others = tokens / seconds.min(0)  # the first round also compiles
        figures = f"{tokens / len(ids):.0f} | {own:,.0f} | {max(others):,.0f} | {own / max(others):.2f}"
        print(
            f"| {path.name.partition('.')[0]} | {figures} | {np.abs(vectors[0] - vectors[1]).max():.0e} |", flush=True
        )


if __name__ == "__main__":
    main(sys.argv[1:])
