"""Embed each distinct text once, and keep its vector in the cache folder under a hash of the text."""

import contextlib
import functools
import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from asm_jax.data.files.locks import locked
from asm_jax.data.files.storage import cache_folder
from asm_jax.data.kinds.text import Embedded
from asm_jax.models.pretrained.sentences import SentenceEncoder

TEXTS_A_QUERY = 500
TEXTS_A_SAVE = 2048


loaded = functools.lru_cache(maxsize=1)(SentenceEncoder.load)


@dataclass
class Embedder:
    """Loads its encoder only when the first text comes."""

    source: str | SentenceEncoder
    remembers: bool = True
    """Predictions do not add to the cache, which would grow without end."""

    @functools.cached_property
    def encoder(self) -> SentenceEncoder:
        return loaded(self.source) if isinstance(self.source, str) else self.source

    def __call__(self, texts: Sequence[str]) -> Embedded:
        ids, cut = self.encoder.tokens(texts)
        keys = [hashlib.sha256(np.array(one, np.int32).tobytes()).digest()[:16] for one in ids]
        vectors = np.empty((len(texts), self.encoder.bert.hidden_size), np.float32)
        known = self._recall(keys) if self.remembers else {}
        new = list({key: text for text, key in enumerate(keys) if key not in known}.values())
        unsaved: dict[bytes, bytes] = {}
        for positions, found in self.encoder.embed([ids[text] for text in new]) if new else ():
            unsaved |= {keys[new[position]]: row.tobytes() for position, row in zip(positions, found, strict=True)}
            if len(unsaved) > TEXTS_A_SAVE:  # a stopped run keeps what it has done
                known |= self._remember(unsaved)
                unsaved = {}
        known |= self._remember(unsaved)
        for row, key in zip(vectors, keys, strict=True):
            row[:] = np.frombuffer(known[key], np.float32)
        return Embedded(vectors, np.array(cut, bool))

    @contextlib.contextmanager
    def _store(self) -> Iterator[sqlite3.Connection]:
        path = cache_folder() / "text" / f"{self.encoder.digest}.sqlite"
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite's own locks are unreliable on the file systems of clusters.
        with locked(path.with_suffix(".lock"), wait=True):
            address = f"{path.resolve().as_uri()}?nolock=1"
            try:
                with contextlib.closing(sqlite3.connect(address, uri=True)) as store, store:
                    store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
                    yield store
            except sqlite3.DatabaseError:
                path.unlink(missing_ok=True)
                raise

    def _recall(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        known: dict[bytes, bytes] = {}
        with contextlib.suppress(sqlite3.DatabaseError), self._store() as store:  # a damaged cache starts afresh
            for some in (keys[start : start + TEXTS_A_QUERY] for start in range(0, len(keys), TEXTS_A_QUERY)):
                known.update(store.execute(f"SELECT * FROM vectors WHERE key IN ({','.join('?' * len(some))})", some))
        return known

    def _remember(self, vectors: dict[bytes, bytes]) -> dict[bytes, bytes]:
        if self.remembers and vectors:
            with contextlib.suppress(sqlite3.DatabaseError), self._store() as store:
                store.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", vectors.items())
        return vectors
