site_name: spellvec
theme:
  name: readthedocs
  highlightjs: false
hooks: [tools/site_files.py]
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            members_order: source
            filters: ["!^_", "!^(to_state|from_state|from_dict)$"]
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            separate_signature: true
            show_source: false
            docstring_options: { warn_missing_types: false }
nav:
  - Start: README.md
  - Using:
      - docs/choosing.md
      - docs/using.md
      - docs/whole-texts.md
      - docs/finetuning.md
      - docs/matching.md
      - docs/linking.md
      - docs/spellings.md
      - docs/correcting.md
      - src/spellvec/models/README.md
      - docs/privacy.md
      - docs/switching.md
  - Training:
      - docs/text.md
      - docs/training.md
      - docs/corpora.md
      - docs/distilling.md
      - docs/language-models.md
      - docs/scale.md
  - Reference:
      - docs/api.md
      - docs/formats.md
      - docs/evaluation.md
      - docs/benchmarks.md
      - docs/paper.md
      - CHANGELOG.md
  - Working on it:
      - CONTRIBUTING.md
      - docs/architecture.md
