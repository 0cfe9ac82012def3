site_name: ordreg
site_description: Ordinal regression, polychoric correlations, factor models and twin models in Python

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.tabs, navigation.sections]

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
  - Home: index.md
  - tutorial.md
  - Guides:
      - Fit:
          - guides/fitting.md
          - guides/data.md
          - guides/surveys.md
          - guides/imputation.md
          - guides/multilevel.md
          - guides/censored.md
      - Check:
          - guides/diagnostics.md
          - guides/proportional-odds.md
          - guides/families.md
      - Report:
          - guides/inference.md
          - guides/effects.md
          - guides/prediction.md
          - guides/tables.md
          - guides/plots.md
          - guides/trials.md
          - guides/saving.md
      - Scale up:
          - guides/scan.md
          - guides/dask.md
          - guides/scikit-learn.md
      - Items and twins:
          - guides/correlations.md
          - guides/factor-models.md
          - guides/twins.md
          - guides/liability.md
  - Methods:
      - methods/index.md
      - methods/fitting.md
      - methods/families.md
      - methods/surveys.md
      - methods/imputation.md
      - methods/random-effects.md
      - methods/censoring.md
      - methods/checks.md
      - methods/comparison.md
      - methods/effects.md
      - methods/scan.md
      - methods/correlations.md
      - methods/full-information.md
      - methods/factor-models.md
      - methods/twins.md
  - Reference:
      - reference/regression.md
      - reference/results.md
      - reference/liability.md
      - reference/factor-models.md
      - reference/data.md
      - reference/coming-from.md
      - reference/file-format.md
      - limits.md
      - benchmarks.md
      - contributing.md
