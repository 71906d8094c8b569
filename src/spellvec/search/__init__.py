"""Hybrid lexical and semantic search over a catalog of texts.

Terms used in this package:

- position: the index of a text in the catalog, duplicates and blank texts included.
- row: the index of a distinct non-blank text.
- name score: the similarity of two forms of one short text, by spelling, codes and meaning.
- document score: the relevance of a long text to a query, by BM25 and meaning.
- code: an alphanumeric identifier, such as a model number.
- record: the stored form of a text; for several columns, their cells joined by a separator.
- shard: a range of consecutive rows, whose features are weighted and stored together.
- qualifier: a disambiguating part of a name, such as `Illinois` in `Springfield (Illinois)`.
"""
