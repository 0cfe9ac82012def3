site_name: ordreg
site_description: Ordinal regression, polychoric correlations, factor models and twin models in Python

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            inherited_members: true
            members_order: source
            filters: ["!^_"]

validation:
  omitted_files: warn
  anchors: warn

nav:
  - index.md
  - Regression:
      - fitting.md
      - data.md
      - weights.md
      - imputation.md
      - prediction.md
      - proportional-odds.md
      - families.md
      - multinomial.md
      - diagnostics.md
      - plots.md
      - effects.md
      - intervals.md
      - tables.md
      - saving.md
      - trials.md
      - repeated-measures.md
      - censored.md
      - scan.md
      - dask.md
      - scikit-learn.md
  - Liability models:
      - correlations.md
      - missing-answers.md
      - factor-models.md
      - invariance.md
      - twins.md
      - twin-extensions.md
      - liability.md
  - Methods:
      - methods/fitting.md
      - methods/families.md
      - methods/surveys.md
      - methods/imputation.md
      - methods/checks.md
      - methods/comparison.md
      - methods/effects.md
      - methods/random-effects.md
      - methods/censoring.md
      - methods/scan.md
      - methods/correlations.md
      - methods/full-information.md
      - methods/factor-models.md
      - methods/twins.md
      - methods/file-format.md
  - Reference:
      - reference/regression.md
      - reference/results.md
      - reference/liability.md
      - reference/factor-models.md
      - reference/data.md
      - coming-from.md
      - limits.md
      - benchmarks.md
      - contributing.md
