site_name: cobaya_shrinkage
theme: readthedocs
strict: true
nav:
  - index.md
  - choosing.md
  - options.md
  - own-data.md
  - formats.md
  - cosmology.md
  - commands.md
  - clusters.md
  - python.md
  - methods.md
  - empirical-bayes.md
  - accuracy.md
  - validation.md
  - speed.md
markdown_extensions:
  - pymdownx.snippets: {check_paths: true}
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {docstring_style: numpy, show_root_heading: true, show_root_full_path: false, heading_level: 3, show_source: false}
