import pickle

import numpy as np
import pytest
import spacy
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from spacy.ml.staticvectors import StaticVectors

import spellvec
from spellvec import SpellvecError
from spellvec.integrations.sklearn import TextClassifier, TextVectorizer
from spellvec.integrations.spacy import add_vectors
from spellvec.integrations.torch import CharacterEmbedding
from spellvec.methods.bicharaconv.assembly import assemble_model
from spellvec.spelling.default_edits import build_default_edit_model
from spellvec.spelling.spelling_model import SpellingModel


def test_vectorizer_works_in_a_parallel_grid_search(character_directory, table_model, topics):
    texts, labels = [word for topic in topics for word in topic], np.repeat(range(4), 10)
    pipeline = make_pipeline(TextVectorizer(str(character_directory)), LogisticRegression())
    grid = {
        "textvectorizer__normalize": [False, True],
        "textvectorizer__model": [str(character_directory), table_model],
    }
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(texts, labels)
    assert search.cv_results_["mean_test_score"].min() > 0.9
    fitted = pickle.loads(pickle.dumps(clone(pipeline).fit(texts, labels)))
    assert fitted.predict(["the orchestar", "elefant"]).tolist() == [1, 3]
    assert len(fitted[0].get_feature_names_out()) == table_model.dim


@pytest.mark.parametrize(
    "classes",
    [["sea", " music", "the\u0301", "NA"], [2, 10, -1, 0], [2.0, 10.0, 1.0, 0.0], [True, False]],
    ids=["str", "int", "float", "bool"],
)
def test_classifier_predicts_the_original_class_values(table_model, topics, classes):
    texts = np.array(topics[: len(classes)]).reshape(-1, 1)
    labels = np.repeat(classes, 10)
    classifier = TextClassifier(table_model, n_jobs=1)
    search = GridSearchCV(classifier, {"cost": [None, 2]}, cv=2, error_score="raise")
    assert search.fit(texts, labels).best_score_ > 0.9
    fitted = pickle.loads(pickle.dumps(search.best_estimator_))
    assert fitted.predict(["piano guitar", "river"]).tolist() == [classes[1], classes[0]]
    assert fitted.classes_[fitted.predict_proba(["piano"]).argmax()] == classes[1]


def test_vectorizer_requires_exactly_one_column(table_model):
    vectorizer = TextVectorizer(table_model).fit([])
    np.testing.assert_array_equal(
        vectorizer.transform(np.array([["tiger"], ["piano"]])),
        table_model.embed_texts(["tiger", "piano"]),
    )
    for invalid_input in ("tiger", np.array([["tiger", "piano"]])):
        with pytest.raises(SpellvecError, match="one column"):
            vectorizer.transform(invalid_input)


def test_spacy_vectors_cover_any_token_and_survive_serialization(character_model, tmp_path):
    nlp = add_vectors(spacy.blank("en"), character_model)
    nlp.to_disk(tmp_path / "nlp")
    nlp.to_disk(tmp_path / "nlp")
    from_bytes = spacy.util.load_model_from_config(nlp.config).from_bytes(nlp.to_bytes())
    expected = character_model.embed(["Orchestar", "piano"])
    for pipeline in (
        nlp,
        spacy.load(tmp_path / "nlp"),
        from_bytes,
        pickle.loads(pickle.dumps(nlp)),
    ):
        doc = pipeline("Orchestar piano")
        np.testing.assert_allclose([token.vector for token in doc], expected, atol=1e-5)
        np.testing.assert_allclose(doc.vector, expected.mean(0), atol=1e-5)
        assert doc[0].similarity(doc[1]) == pytest.approx(expected[0] @ expected[1], abs=1e-5)
    layer = StaticVectors(nO=4).initialize([doc])
    assert layer.predict([doc]).data.shape == (2, 4)


def test_spacy_returns_zeros_for_an_out_of_vocabulary_word(table_model):
    known, unknown = add_vectors(spacy.blank("en"), table_model)("tiger tigre")
    assert (known.has_vector, unknown.has_vector, unknown.vector.any()) == (True, False, False)


def test_torch_module_matches_the_model_and_is_trainable(character_model, run):
    words = ["tiger", "piano"]
    static_model = spellvec.from_vectors(words, character_model.embed(words[::-1]))
    model = assemble_model(
        static_model,
        character_model.encoder,
        SpellingModel(build_default_edit_model(words)),
        "all",
        run,
    )
    module = CharacterEmbedding(model, ["<pad>", "tiger", "pianno"], padding_idx=0)
    tiger, pianno = model.embed(["tiger", "pianno"])
    expected = np.array([[tiger, pianno], [pianno, 0 * tiger]])
    for inputs in ([["tiger", "pianno"], ["pianno"]], torch.tensor([[1, 2], [2, 0]])):
        np.testing.assert_allclose(module(inputs).detach(), expected, atol=1e-5)
    assert module([]).shape == (0, module.embedding_dim)
    optimizer = torch.optim.Adam(module.parameters(), 1e-3)
    for _ in range(10):
        optimizer.zero_grad()
        module(["pianno"])[0, 0].neg().backward()
        optimizer.step()
    assert module("pianno")[0] > pianno[0] + 0.2
    np.testing.assert_allclose(model["pianno"], pianno)
