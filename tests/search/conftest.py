import random

import pytest

import spellvec


@pytest.fixture(scope="session")
def english():
    return spellvec.load("en")


@pytest.fixture(scope="session")
def phrases(english):
    """Distinct texts of four common words; every third also has a code."""
    rng = random.Random(0)
    words = [word for word in english.words[200:1500] if word.isalpha()]
    return [
        " ".join(rng.sample(words, 4)) + f" zx-{rng.randrange(10**4)}" * (index % 3 == 0)
        for index in range(1500)
    ]
