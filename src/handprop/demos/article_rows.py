"""The very rows of McCaffrey's article, made as its program makes them.

A random network labels the rows, and some such networks are much harder to learn than others. So
an accuracy can be compared with the article's only on the article's own rows.
"""

import itertools
from collections.abc import Iterator

import numpy as np

import handprop as hp

ROWS, SEED = 1000, 1


def dotnet_random(seed: int) -> Iterator[float]:
    """The numbers in [0, 1) of .NET's `Random(seed)`, which is Knuth's subtractive generator."""
    modulus, table = 2**31 - 1, [0] * 56  # entry 0 is not used
    table[55], current = 161803398 - seed, 1
    previous = table[55]
    for i in range(1, 55):
        table[21 * i % 55] = current
        previous, current = current, (previous - current) % modulus
    for _, i in itertools.product(range(4), range(1, 56)):
        table[i] = (table[i] - table[1 + (i + 30) % 55]) % modulus
    for draw in itertools.count():
        i, j = 1 + draw % 55, 1 + (draw + 21) % 55
        table[i] = (table[i] - table[j]) % modulus
        yield table[i] * (1 / modulus)


def article_rows() -> tuple[np.ndarray, np.ndarray]:
    """The inputs and their classes. The first four fifths are the training rows."""
    random = dotnet_random(SEED)

    def uniform(*shape: int) -> np.ndarray:
        return 20 * np.fromiter(random, float, np.prod(shape)).reshape(shape) - 10

    weights = [(uniform(4, 5).T, uniform(5)), (uniform(5, 3).T, uniform(3))]
    teacher, xs = hp.from_weights(weights, ["tanh", "softmax"]), uniform(ROWS, 4)
    for i, draw in zip(range(ROWS), dotnet_random(SEED), strict=False):
        j = i + int(draw * (ROWS - i))
        xs[[i, j]] = xs[[j, i]]
    return xs, np.asarray(hp.predict(teacher, xs)).argmax(axis=1)
