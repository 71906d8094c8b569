import random
import string

import pytest


@pytest.fixture(scope="session")
def people():
    """400 distinct people, as dictionaries."""
    rng = random.Random(0)

    def create_words(count):
        syllables = [onset + vowel for onset in "bdfgklmnprstvz" for vowel in "aeiou"]
        return ["".join(rng.choices(syllables, k=rng.randint(3, 4))) for _ in range(count)]

    given_names, surnames, streets, cities = map(create_words, (80, 300, 200, 20))
    return [
        {
            "name": f"{rng.choice(given_names)} {rng.choice(surnames)}",
            "street": f"{rng.choice(streets)} road",
            "city": rng.choice(cities),
            "born": f"{rng.randint(1940, 2005)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
            "phone": str(rng.randrange(10**7, 10**8)),
        }
        for _ in range(400)
    ]


@pytest.fixture(scope="session")
def noisy_people(people):
    """Each of `people`, with a typo in one cell and another cell missing."""
    rng = random.Random(1)
    rows = [dict(person) for person in people]
    for row in rows:
        name = rng.choice(["name", "street"])
        index = rng.randrange(len(row[name]))
        row[name] = row[name][:index] + rng.choice(string.ascii_lowercase) + row[name][index + 1 :]
        row[rng.choice(["city", "born", "phone"])] = None
    return rows
