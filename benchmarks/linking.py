"""Compare `cluster_duplicates` with Splink, on synthetic people of 7 columns.

python benchmarks/linking.py [--rows 100000 ...] [--tools spellvec splink]

Two people in five have one to four duplicates, each with one to three corrupted cells. Names and
addresses have Zipfian frequencies. Splink follows the unsupervised recipe of its README, with
blocking rules on pairs of columns, as its documentation advises for large tables. Each tool runs
in a separate process, on all cores. F1 is over pairs.
"""

import logging
import string
import time

import numpy as np
from measure import call_in_subprocess, create_parser, get_peak_memory_bytes, print_table

SYLLABLES = [
    onset + vowel + coda
    for onset in (*"bcdfghjklmnprstvw", "br", "ch", "gr", "sh", "st", "th")
    for vowel in (*"aeiou", "ea", "ou")
    for coda in ("", "", "n", "r", "l", "s", "ck")
]
STREET_TYPES = ["street", "road", "avenue", "place", "crescent", "close", "drive", "lane"]
BLOCKING_COLUMNS = [
    ("given_name", "surname"),
    ("date_of_birth", "postcode"),
    ("surname", "date_of_birth"),
    ("given_name", "date_of_birth"),
    ("street", "street_number"),
    ("street", "suburb"),
    ("surname", "postcode"),
    ("given_name", "suburb"),
]


def generate_people(row_count):
    """Return a dictionary of columns, and each row's person id."""
    rng = np.random.default_rng(0)

    def create_words(count):
        syllables = rng.choice(SYLLABLES, (count, 3)).tolist()
        return np.array(["".join(row[: 2 + i % 2]) for i, row in enumerate(syllables)], object)

    def sample_indices(count):
        weights = 1 / (np.arange(count) + 10)
        return rng.choice(count, row_count, p=weights / weights.sum())

    def create_digits(low, high, count):
        return rng.integers(low, high, count).astype(str).astype(object)

    suburbs = sample_indices(3000)
    streets = create_words(20_000) + " " + rng.choice(STREET_TYPES, 20_000).astype(object)
    dates = np.datetime64("1930-01-01") + np.arange(27_000)
    people = {
        "given_name": create_words(3000)[sample_indices(3000)],
        "surname": create_words(30_000)[sample_indices(30_000)],
        "street_number": (np.arange(1, 501).astype(str).astype(object))[sample_indices(500)],
        "street": streets[sample_indices(20_000)],
        "suburb": create_words(3000)[suburbs],
        "postcode": create_digits(1000, 10_000, 3000)[suburbs],
        "date_of_birth": rng.choice(dates.astype(str).astype(object), row_count),
    }
    sizes = rng.choice([1, 2, 3, 4, 5], row_count, p=[0.6, 0.2, 0.1, 0.06, 0.04])
    person_ids = np.arange(row_count).repeat(sizes)[:row_count]
    columns = [values[person_ids] for values in people.values()]
    for row in (np.diff(person_ids) == 0).nonzero()[0] + 1:
        for index in rng.permutation(len(columns))[: rng.integers(1, 4)]:
            columns[index][row] = corrupt_value(columns[index][row], rng, columns[index])
    order = rng.permutation(row_count)
    table = {name: column[order].tolist() for name, column in zip(people, columns, strict=True)}
    return table, person_ids[order]


def corrupt_value(value, rng, column):
    """Delete `value`, replace it with another of `column`, or add a typo."""
    kind, index = rng.random(), rng.integers(len(value))
    if kind < 0.4:
        return "" if kind < 0.2 else column[rng.integers(len(column))]
    if not value[index].isalpha():
        return value[:index] + str(rng.integers(10)) + value[index + 1 :]
    letter, following = string.ascii_lowercase[rng.integers(26)], value[index + 1 : index + 2]
    edits = (
        following,
        letter + following,
        value[index] + letter + following,
        following + value[index],
    )
    return value[:index] + edits[rng.integers(4)] + value[index + 2 :]


def cluster_with_spellvec(table):
    import spellvec

    return spellvec.cluster_duplicates(table)


def cluster_with_splink(table):
    import pyarrow as pa
    import splink.comparison_library as cl
    from splink import DuckDBAPI, Linker, SettingsCreator, block_on

    logging.disable(logging.WARNING)
    columns = {name: [cell or None for cell in cells] for name, cells in table.items()}
    frame = pa.table({"unique_id": np.arange(len(table["surname"])), **columns})
    settings = SettingsCreator(
        link_type="dedupe_only",
        comparisons=[
            cl.NameComparison("given_name"),
            cl.NameComparison("surname"),
            cl.ExactMatch("street_number").configure(term_frequency_adjustments=True),
            cl.JaroWinklerAtThresholds("street"),
            cl.JaroWinklerAtThresholds("suburb").configure(term_frequency_adjustments=True),
            cl.DamerauLevenshteinAtThresholds("postcode", 1),
            cl.DateOfBirthComparison("date_of_birth", input_is_string=True),
        ],
        blocking_rules_to_generate_predictions=[block_on(*names) for names in BLOCKING_COLUMNS],
    )
    linker = Linker(DuckDBAPI().register(frame), settings)
    rule = block_on("given_name", "surname", "date_of_birth")
    linker.training.estimate_probability_two_random_records_match([rule], recall=0.4)
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6)
    for names in BLOCKING_COLUMNS[:2]:
        linker.training.estimate_parameters_using_expectation_maximisation(block_on(*names))
    predictions = linker.inference.predict(threshold_match_weight=-10)
    clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(predictions, 0.95)
    return clusters.as_duckdbpyrelation().order("unique_id").fetchnumpy()["cluster_id"]


TOOLS = {"spellvec": cluster_with_spellvec, "splink": cluster_with_splink}


def count_pairs(cluster_ids):
    sizes = np.unique(cluster_ids, return_counts=True)[1]
    return (sizes * (sizes - 1) // 2).sum()


def measure_tool(name, row_count):
    table, person_ids = generate_people(row_count)
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    cluster_ids = np.asarray(TOOLS[name](table), np.int64)
    seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
    true_positives = count_pairs(cluster_ids * row_count + person_ids)
    f1 = 200 * true_positives / (count_pairs(cluster_ids) + count_pairs(person_ids))
    figures = *seconds, get_peak_memory_bytes() / 1e9, f1
    return [name, f"{row_count:,}", *(f"{figure:.2f}" for figure in figures)]


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[100_000])
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    args = parser.parse_args()
    rows = [call_in_subprocess(measure_tool, t, count) for count in args.rows for t in args.tools]
    print_table(["Tool", "Rows", "Wall s", "CPU s", "Peak GB", "F1"], rows)


if __name__ == "__main__":
    main()
