"""Graded relevance judgments."""

import math

import numpy as np
import pytest

import spellvec
from spellvec import SpellvecError
from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.evaluation.texts import baselines, text_scores, user_datasets

JUDGMENTS = """query,document,relevance
red kettle,red kettle,1
red kettle,blue kettle,3
red kettle,sofa,0
sofa,sofa,0
,desk,
"""


def read_judgments(tmp_path, content):
    (tmp_path / "judgments.csv").write_text(content)
    return user_datasets.read_matching_table(tmp_path / "judgments.csv", ReaderOptions())


def test_graded_judgments_are_scored_by_ndcg(tmp_path):
    datasets = {"shop": read_judgments(tmp_path, JUDGMENTS)}
    expected = (1 + 3 / math.log2(3)) / (3 + 1 / math.log2(3))
    model = spellvec.from_vectors(["kettle", "sofa"], np.eye(2))
    for system in (baselines.SpellvecSystem(model), baselines.TfIdfSystem()):
        scores = text_scores.score_texts(system, datasets, ["matching"])
        np.testing.assert_allclose(scores["matching: shop-ndcg@10"].samples, expected)


def test_a_grade_that_is_not_a_number_names_its_row(tmp_path):
    with pytest.raises(SpellvecError, match=r"3.*'high' is not a score"):
        read_judgments(tmp_path, JUDGMENTS.replace(",3", ",high"))
