"""Rebuild the bundled model. src/spellvec/models/README.md gives the command and its inputs."""

import argparse
from pathlib import Path

import descriptions
import torch
from english_resolver import fit_resolver
from english_targets import build_targets
from english_texts import build_training_texts
from english_words import select_vocabulary

import spellvec
from spellvec.core.registry import ENGLISH_MODEL_DIRECTORY
from spellvec.spelling.spelling_pairs import read_spellings
from spellvec.training.network_stage import has_fast_bfloat16

SETTINGS = {
    "size": "small",
    "typo_rate": 0.5,
    "contrast": 0.15,
    "count_power": 0.5,
    "learning_rate": 0.007,
    "steps": 7000,
    "batch_size": 2048,
}
TEXT_SETTINGS = {"limit": 1_000_000, "steps": 4000, "batch_size": 1024}
CHAT_SPELLINGS = Path(__file__).with_name("chat_spellings.tsv")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="+", type=Path, help="two or more files of edited English")
    parser.add_argument("--captions", type=Path, required=True, help="one caption per line")
    parser.add_argument("--everyday", type=Path, required=True, help="informal texts, one per line")
    parser.add_argument("--spellings", type=Path, required=True, help="(misspelling, word) rows")
    parser.add_argument("--work", type=Path, required=True, help="directory for intermediate files")
    parser.add_argument("--glove", default="en_core_web_lg")
    parser.add_argument("--encoder", default="sentence-transformers/all-mpnet-base-v2")
    parser.add_argument("--teacher", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--scowl", type=Path, default="/usr/share/dict/scowl")
    parser.add_argument("--wordnet", type=Path, default="/usr/share/wordnet")
    parser.add_argument("--cldr", type=Path, default="/usr/share/unicode/cldr/common")
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    targets = args.work / "en-targets.safetensors"
    if not targets.exists():
        glove, encoder = (
            spellvec.load(name, threads=args.threads) for name in (args.glove, args.encoder)
        )
        if has_fast_bfloat16("cpu"):  # four times as fast, and the cosines stay above 0.999
            encoder.network.to(torch.bfloat16)
        word_descriptions = descriptions.read_emoji(args.cldr) | descriptions.read_recent_words()
        spellings = read_spellings(args.spellings)
        corpora = [*args.corpus, args.captions, args.everyday]
        frequencies = select_vocabulary(args.scowl, corpora, spellings, word_descriptions, glove)
        model = build_targets(frequencies, word_descriptions, glove, encoder, args.wordnet)
        model.save(targets, "int8")
    model = spellvec.distill(
        targets,
        output=args.work / "en-words",
        spellings=args.spellings,
        resume=True,
        threads=args.threads,
        **SETTINGS,
    )
    model = fit_resolver(model, args.corpus, args.spellings, args.scowl)
    distill_text_network(model, args).save(ENGLISH_MODEL_DIRECTORY, overwrite=True)


def distill_text_network(model, args):
    """Return `model` with a text network distilled from --teacher, with typos as input noise."""
    typos_path = args.work / "typos.tsv"
    pairs = read_spellings(CHAT_SPELLINGS) + read_spellings(args.spellings)
    typos_path.write_text("".join(f"{spelling}\t{word}\n" for spelling, word in pairs), "utf-8")
    texts = build_training_texts(model, args.everyday, args.captions, args.corpus[0], args.wordnet)
    return spellvec.distill(
        args.teacher,
        texts=texts,
        init=model,
        output=args.work / "en",
        spellings=typos_path,
        resume=True,
        threads=args.threads,
        **TEXT_SETTINGS,
    )


if __name__ == "__main__":
    main()
