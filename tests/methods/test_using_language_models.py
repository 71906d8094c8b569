"""generate, fill_mask, translate and score_lines, in Python and on the command line."""

import json
import math
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import spellvec
from spellvec import SpellvecError
from spellvec.cli.terminal import escape_controls
from spellvec.contextual.generation import sample_token
from spellvec.core.settings.inference_settings import SamplingSettings
from spellvec.methods.nplm.kneser_ney import KneserNey
from spellvec.methods.transformer.transformer_model import Transformer
from spellvec.networks.adaptive_softmax import AdaptiveSoftmax

FIXTURES = Path(__file__).parents[1] / "formats" / "saved" / "v2"
GENERATIVE_METHODS = ["nplm", "elmo", "gpt"]


@pytest.mark.parametrize("method", GENERATIVE_METHODS)
def test_generate_reproduces_frequent_corpus_continuations(language_model, method):
    model = language_model(method)
    texts = model.generate(["river ocean ", "violin piano"] * 20, top_k=2, max_tokens=1)
    unfinished = Counter(text for text in texts if not text.endswith("."))
    assert dict(unfinished.most_common(2)).keys() == {"river ocean water", "violin piano melody"}
    assert model.generate("river ocean", top_k=1) == model.generate("river ocean", temperature=0)
    assert model.generate("river ocean", top_p=0) == model.generate("river ocean", temperature=0)


@pytest.mark.parametrize("method", GENERATIVE_METHODS)
def test_generate_is_seeded_and_preserves_the_global_rng(language_model, method):
    model = language_model(method)
    texts = model.generate([""] * 6, seed=1)
    state = torch.manual_seed(5).get_state()
    assert model.generate([""] * 6, seed=1) == texts != model.generate([""] * 6, seed=2)
    assert torch.equal(torch.get_rng_state(), state)
    assert len(set(texts)) > 3
    assert all(text == text.strip() != "" for text in texts)
    assert sum(text.endswith(".") for text in texts) > 3


@pytest.mark.parametrize("method", GENERATIVE_METHODS)
def test_min_tokens_extends_past_line_end_and_context_window(language_model, method):
    model, prompt = language_model(method), "River ocean water " * 50 + "island"
    options = {"min_tokens": 150, "max_tokens": 150, "temperature": 3}
    continuation = model.generate(prompt, **options).removeprefix(prompt)
    assert "<" not in continuation
    if method == "gpt":
        assert 120 < len(model.subword_tokenizer.tokenize(continuation)) < 450
    else:
        assert len(model.text_tokenizer.tokenize(continuation)) == 150


@pytest.mark.parametrize("method", GENERATIVE_METHODS)
def test_repetition_penalty_increases_distinct_words(language_model, method):
    options = {"min_tokens": 25, "max_tokens": 25, "temperature": 0}
    baseline, penalized = (
        set(language_model(method).generate("river", repetition_penalty=penalty, **options).split())
        for penalty in (1, 100)
    )
    assert len(baseline) < len(penalized)


def test_batched_gpt_generation_matches_transformers(language_directory, language_model):
    prompts = ["tiger", "violin piano melody concert"]
    reference = transformers.pipeline(
        "text-generation", str(language_directory("gpt")), device="cpu"
    )
    expected = [
        reference(p, do_sample=False, max_new_tokens=8)[0]["generated_text"] for p in prompts
    ]
    actual = language_model("gpt").generate(prompts, temperature=0, max_tokens=8)
    assert [text.split() for text in actual] == [text.split() for text in expected]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.1, 0.6, 0, 0.3]),
        ({"top_k": 2}, [0, 2 / 3, 0, 1 / 3]),
        ({"top_p": 0.7}, [0, 2 / 3, 0, 1 / 3]),
        ({"temperature": 0.5}, [1 / 46, 36 / 46, 0, 9 / 46]),
    ],
)
def test_sampling_has_the_expected_distribution(options, expected):
    scores, rng = np.insert(np.log([0.1, 0.6, 0.3]), 2, -np.inf), np.random.default_rng(0)
    sampling = SamplingSettings(**options)
    samples = [sample_token(scores, sampling, rng) for _ in range(2000)]
    assert np.bincount(samples, minlength=4) / 2000 == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("line", [[], [1], [2, 3], [2, 3, 1, 4], [6, 1], [1, 6]])
def test_kneser_ney_predict_next_matches_compute_probabilities(line):
    tokens = np.append(np.random.default_rng(0).integers(6, size=300), 0)
    model = KneserNey.fit(tokens, class_count=7, order=4)
    expected = [model.compute_probabilities(np.array([*line, token, 0]))[-2] for token in range(7)]
    assert model.predict_next(np.array(line, int)) == pytest.approx(expected)


@pytest.mark.parametrize("class_count", [40, 3500])
@torch.no_grad()
def test_adaptive_softmax_log_probabilities_match_its_losses(class_count):
    softmax, features = AdaptiveSoftmax(class_count, 8), torch.linspace(-9, 9, 8)
    losses = softmax(features.expand(class_count, 8), torch.arange(class_count))
    torch.testing.assert_close(softmax.compute_log_probabilities(features), -losses)


@pytest.mark.parametrize("method", ["nplm", "elmo"])
def test_next_word_scorer_matches_score_lines(language_model, method):
    model, words = language_model(method), ["river", "ocean", "piano", "water", "tiger", "zebra"]
    score_next_word, class_ids = (
        model._create_next_word_scorer(),
        [*(model.key_to_index[w] + 1 for w in words), 0],
    )
    total = sum(
        score_next_word(words[:position])[class_id] for position, class_id in enumerate(class_ids)
    )
    assert total == pytest.approx(model.score_lines(" ".join(words)).log_probability, rel=1e-4)


@pytest.mark.parametrize("method", [*GENERATIVE_METHODS, "bert"])
def test_line_scores_sum_to_the_text_score(language_model, sentences, method):
    model, lines = language_model(method), [*sentences[:9], "tiger piano " * 90, sentences[0]]
    blank, *scores = model.score_lines([" ", *lines])
    assert math.isnan(blank.perplexity)
    assert blank.length == 0
    mean = sum(s.log_probability for s in scores) / sum(s.length for s in scores)
    assert math.exp(-mean) == pytest.approx(model.score_text(lines)["perplexity"], rel=1e-4)
    perplexity = model.score_text([lines[3]])["perplexity"]
    assert scores[3].perplexity == pytest.approx(perplexity, rel=1e-4)
    assert model.score_lines(lines[3]) == pytest.approx(scores[3], rel=1e-4)


@pytest.mark.parametrize("method", ["nplm", "elmo"])
def test_unknown_class_probability_is_divided_by_vocabulary_size(language_model, method):
    model, line = language_model(method), "xq river zzv"
    class_log_probability = -4 * math.log(model.score_text(line)["perplexity"])
    expected = class_log_probability - 2 * math.log(len(model))
    assert model.score_lines(line).log_probability == pytest.approx(expected, rel=1e-4)


def test_nplm_pickle_omits_the_cached_network(language_model):
    model = language_model("nplm")
    text, pickled = model.generate(), pickle.dumps(model)
    assert b"NplmNetwork" not in pickled
    assert pickle.loads(pickled).generate() == text


@torch.no_grad()
def test_fill_mask_returns_the_networks_top_tokens(language_model):
    model = language_model("bert")
    inputs = model.subword_tokenizer("river [MASK] water", return_tensors="pt")
    expected = model.network.cpu()(**inputs)[0][0, 2].softmax(0).topk(3)
    for mask in ("[MASK]", "<mask>", "[mask]"):
        fillings = model.fill_mask(f"River {mask}  water", topn=3)
        assert [f.probability for f in fillings] == pytest.approx(
            expected.values.tolist(), rel=1e-4
        )
        assert [f.words[0] for f in fillings] == model.subword_tokenizer.convert_ids_to_tokens(
            expected.indices
        )
    texts_by_token = {f.words[0]: f.text for f in model.fill_mask("River [MASK]  water", topn=1000)}
    assert texts_by_token["ocean"] == "River ocean  water"
    assert texts_by_token["##s"] == "Rivers  water"
    assert not texts_by_token.keys() & set(model.subword_tokenizer.all_special_tokens)


def test_masks_are_filled_jointly_in_texts_of_any_length(language_model, topics):
    model = language_model("bert")
    ((best, *_),) = model.fill_mask(["tiger [MASK] monkey [MASK]"])
    second = {f.words[0]: f for f in model.fill_mask(f"tiger {best.words[0]} monkey [MASK]", 50)}
    assert second[best.words[1]].probability > best.probability
    text = " ".join([*topics[0] * 20, "[MASK]", *topics[0] * 10, *topics[1] * 20, "[MASK] piano"])
    fillings = [f.words for f in model.fill_mask(text, topn=20) if "." not in f.words]
    assert fillings[0][0] in topics[0]
    assert fillings[0][1] in topics[1]


def test_roberta_mask_includes_the_preceding_space():
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "Ġ", "a", "b", "Ġa", "Ġb"]
    tokenizer = transformers.RobertaTokenizer(
        {token: token_id for token_id, token in enumerate(tokens)}, [("Ġ", "a"), ("Ġ", "b")]
    )
    config = transformers.RobertaConfig(
        vocab_size=10, hidden_size=8, num_hidden_layers=1, num_attention_heads=1
    )
    model = Transformer(transformers.RobertaForMaskedLM(config), tokenizer, "masked")
    with torch.no_grad():
        expected = model.network(torch.tensor([[0, 6, 4, 9, 2]]))[0][0, 2].softmax(0)
    fillings = {f.text: f.probability for f in model.fill_mask("a [MASK] b", topn=5)}
    assert fillings["a b b"] == pytest.approx(expected[9].item(), rel=1e-5)
    assert fillings["ab b"] == pytest.approx(expected[7].item(), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("gpt", lambda model: model.generate(temperature=-1), "`temperature` is -1"),
        ("nplm", lambda model: model.generate([b"river"]), "is not text"),
        ("elmo", lambda model: model.score_lines(3), r"texts`? is.* int"),
        ("bert", lambda model: model.generate(), "masked tokens, so it cannot generate"),
        ("bert", lambda model: model.fill_mask("no mask"), "has 0 masks"),
        ("bert", lambda model: model.fill_mask("[MASK] " * 65), "has 65 masks"),
        ("bert", lambda model: model.fill_mask("[MASK]", topn=0), "`topn` is 0"),
        ("gpt", lambda model: model.fill_mask("[MASK]"), "the next token, so it cannot fill"),
        ("cove", lambda model: model.translate(["river"], beams=0), "`beams` is 0"),
        ("cove", lambda model: model.translate(["river " * 600]), "has 600 words"),
    ],
)
def test_invalid_arguments_raise_descriptive_errors(name, call, message):
    with pytest.raises(SpellvecError, match=message):
        call(spellvec.load(FIXTURES / name))


@pytest.mark.parametrize("command", ["generate", "fill-mask", "translate", "score"])
def test_command_rejects_a_model_that_does_not_support_it(cli, command):
    with pytest.raises(SpellvecError, match=r"table cannot \w+.*Give an? .* model"):
        cli(command, FIXTURES / "table", input="river\n")


def test_generate_command_matches_the_api(cli, language_directory, language_model):
    directory, model = language_directory("nplm"), language_model("nplm")
    expected = model.generate(["river", "river", "piano", "piano"], seed=3, top_k=4)
    options = "-n", 2, "--seed", 3, "--top-k", 4
    assert cli("generate", directory, "river", "piano", *options).stdout.splitlines() == expected
    piped = cli("generate", directory, "-", *options, "--json", input="river\r\n\r\npiano")
    assert json.loads(piped.stdout) == expected
    assert cli("generate", directory).stdout == model.generate() + "\n"
    stdout = cli("generate", directory, "\x1b]0;a\nriver", "-n", 2).stdout.splitlines()
    assert [line[:15] for line in stdout] == [r"\x1b]0;a\nriver"] * 2


def test_fill_mask_command_matches_the_api(cli):
    (best,) = spellvec.load(FIXTURES / "bert").fill_mask("\x1b river [MASK]", 1)
    stdout = cli("fill-mask", FIXTURES / "bert", "-n", 1, input="\x1b river [MASK]\n").stdout
    assert stdout == f"\\x1b river [MASK]\n  {best.probability:.3f}  {best.words[0]}\n"
    output = json.loads(cli("fill-mask", FIXTURES / "bert", "\x1b river [MASK]", "--json").stdout)
    assert output[0][0]["text"] == best.text


def test_score_and_translate_print_one_row_per_line_or_record(cli, tmp_path):
    lines = ["river ocean", "", "piano \x1b[2J"]
    (tmp_path / "a.txt").write_text("\r\n".join(lines), "utf-16")
    (tmp_path / "a.csv").write_text("id;Body\n" + "".join(f"1;{line}\n" for line in lines))
    first, _, last = spellvec.load(FIXTURES / "gpt").score_lines(lines)
    translations = spellvec.load(FIXTURES / "cove").translate(lines, beams=2)
    assert spellvec.load(FIXTURES / "cove").translate(lines[0], beams=2) == translations[0]
    for arguments in ([tmp_path / "a.txt"], [tmp_path / "a.csv", "--column", "body"]):
        assert cli("score", FIXTURES / "gpt", *arguments).stdout.splitlines() == [
            f"{first.perplexity:.2f}\t{first.log_probability:.3f}\triver ocean",
            "nan\tnan\t",
            f"{last.perplexity:.2f}\t{last.log_probability:.3f}\tpiano \\x1b[2J",
        ]
        stdout = cli("translate", FIXTURES / "cove", *arguments, "--beams", 2).stdout
        assert stdout.split("\n")[:-1] == list(map(escape_controls, translations))
    rows = json.loads(cli("score", FIXTURES / "gpt", tmp_path / "a.txt", "--json").stdout)
    assert rows[1] == {"text": "", "log_probability": None, "perplexity": None, "length": 0}
    (tmp_path / "ambiguous.csv").write_text("left;right\nriver ocean;piano wave\n")
    with pytest.raises(SpellvecError, match="`column`"):
        cli("score", FIXTURES / "gpt", tmp_path / "ambiguous.csv")
