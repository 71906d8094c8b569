import random

import numpy as np
import pytest
from scipy import sparse

from spellvec import SpellvecError
from spellvec.finetuning.examples import Example
from spellvec.finetuning.sampling import group_texts, sample_examples, select_folds, split_held_out
from spellvec.finetuning.task import Task

TASK = Task(kind="classes", columns=["text"], labels=["common", "other", "rare"])


def build_shuffled_examples(seed):
    rows = [("Help me", "common"), ("help  me", "common")] * 150 + [("once", "rare")]
    rows += [(f"text {n}", ("common", "other")[n % 2]) for n in range(38)] * 2
    random.Random(seed).shuffle(rows)
    return [Example((text,), label) for text, label in rows]


@pytest.mark.parametrize("seed", range(10))
def test_a_tenth_of_the_distinct_texts_is_held_out(seed):
    training, held_out = split_held_out(TASK, build_shuffled_examples(seed))
    assert (len(training), len(held_out)) == (377 - 8, 4)
    assert not set(training) & set(held_out)
    assert {example.label for example in training} == set(TASK.labels)


def test_a_sample_has_every_class():
    sampled = sample_examples(TASK, build_shuffled_examples(0), 5)
    assert (len(sampled), {example.label for example in sampled}) == (5, set(TASK.labels))
    with pytest.raises(SpellvecError, match="takes 3 rows"):
        sample_examples(TASK, build_shuffled_examples(0), 2)


def test_duplicate_texts_share_a_group():
    repeats = [
        "The cafe isn't open",
        "the  CAFÉ isn’t open!!",
        "The cafe\u0301 isnt open 🙁",
        "“Thecafe isn\u02bct\u200b o-pen”\n",
        "\uff34he cafe™ isn't open.",
    ]
    others = ["The cafe is open", "room 12", "room 21", "🙂", "🙁", "\ud800"]
    assert group_texts(repeats + others).tolist() == [0] * 5 + [1, 2, 3, 4, 5, 6]


def test_a_network_is_not_scored_on_a_repeat_with_other_punctuation():
    examples = [Example((f"text {n}{suffix}",), "common") for suffix in ".?!" for n in range(50)]
    training, held_out = split_held_out(TASK, examples)
    assert (len(training), len(held_out)) == (135, 5)
    assert not {e.texts[0][:-1] for e in training} & {e.texts[0][:-1] for e in held_out}


def test_a_fold_has_whole_groups_and_never_the_last_group_of_a_label():
    group_ids = group_texts([*(f"text {n % 20}" for n in range(40)), "alone", "Alone!"])
    targets = sparse.csr_array(np.eye(2)[[0] * 40 + [1, 1]])
    folds = select_folds(group_ids, targets, np.random.default_rng(0), fold_size=5, fold_count=5)
    assert sorted(np.concatenate(folds)) == list(range(40))
    assert all(set((fold + 20) % 40) == set(fold) for fold in folds)
