"""Free text as a bag of hashed words, pairs of words and pieces of words, for an embedding."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise

import numpy as np

from handprop.tables.cells.labels import Labels
from handprop.tables.read.names import fold

NO_ID = -1  # pads a bag, and stands for a new id too
MOST_CHARACTERS = 5000  # of each text, that are read
FEW_WORDS = 12  # in a longer text, the many pieces would drown the words
FEWEST_ROWS = 3  # a rarer token could only memorise its rows
MOST_KNOWN, COUNTED_ROWS = 2**15, 30_000
SMALLEST_BAG, LARGEST_BAG = 16, 256  # tokens that a row has room for
MOST_CELLS = 50_000_000  # rows × tokens

_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)?")


def words_in(text: str) -> list[str]:
    """Without digits."""
    return re.findall(r"[^\W\d_]+(?:'[^\W\d_]+)?", fold(text))


def tokens_in(text: str) -> list[int]:
    """The hashes of the whole text, its distinct words, their pairs, and then any pieces."""
    text = fold(text[:MOST_CHARACTERS])
    words = _WORD.findall(text)
    pairs = map(" ".join, pairwise(words))
    split = words if len(words) <= FEW_WORDS else filter(_is_unspaced, words)
    tokens = dict.fromkeys(chain([text], words, pairs, *map(_pieces, split)))
    return [zlib.crc32(token.encode(errors="replace")) for token in tokens]


def _is_unspaced(word: str) -> bool:
    """Chinese and Japanese leave no spaces, and their words have about two characters."""
    return word[0] >= "\u2e80"


def _pieces(word: str) -> Iterator[str]:
    """They let a misspelt or inflected word share what its relatives have learnt."""
    if re.search(r"\d", word):  # in a sorted file, the start of a serial number would leak
        return iter(())
    marked, size = f"<{word}>", 2 if _is_unspaced(word) else 4
    return (f"#{marked[start : start + size]}" for start in range(len(marked) - size + 1))


def bags(labels: Labels, places: Mapping[int, int], size: int) -> np.ndarray:
    """[rows, size]: the places of each row's known tokens, as far as there is room."""
    codes, rows = np.unique(labels.codes, return_inverse=True)
    distinct = np.full((len(codes), size), NO_ID, np.int32)
    for bag, code in zip(distinct, codes, strict=True):
        tokens = tokens_in(labels.texts[code]) if code >= 0 else []
        known = [places[token] for token in tokens if token in places][:size]
        bag[: len(known)] = known
    return distinct[rows]


def sample_of(labels: Labels, most: int) -> list[str]:
    """Distinct texts, from the rows at hand."""
    codes = np.flatnonzero(labels.counts)
    return [labels.texts[code] for code in codes[:: 1 + len(codes) // most]]


def are_phrases(texts: Sequence[str]) -> bool:
    """Whether most have several words."""
    several = sum(len(words_in(text[:200])) > 1 and " " in text for text in texts)
    return 2 * several > len(texts)


def are_words(texts: Sequence[str]) -> bool:
    """Whether most are made of words, unlike codes and addresses."""
    plain = sum(re.search(r"[\d@/_]", text) is None for text in texts)
    return are_phrases(texts) or 2 * plain > len(texts)


def tokens_to_know(labels: Labels) -> tuple[list[int], int]:
    """The tokens that are worth a vector, and how many of them a row needs room for."""
    codes = labels.codes[:: 1 + len(labels.codes) // COUNTED_ROWS]
    distinct = {code: tokens_in(labels.texts[code]) for code in set(codes[codes >= 0].tolist())}
    texts = [distinct.get(code, []) for code in codes.tolist()]
    counts = Counter(chain.from_iterable(texts)).most_common(MOST_KNOWN)
    known = {token for token, count in counts if FEWEST_ROWS <= count < len(texts)}
    if not known:
        return [], 0
    usual = np.quantile([len(known.intersection(tokens)) for tokens in distinct.values()], 0.98)
    size = min(int(usual), LARGEST_BAG, MOST_CELLS // len(labels.codes))
    return sorted(known), max(SMALLEST_BAG, size)
