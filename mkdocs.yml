site_name: automed
theme:
  name: readthedocs
  highlightjs: false
hooks:
  - docs/hooks.py
exclude_docs: |
  hooks.py
  __pycache__/
validation:
  anchors: warn
nav:
  - Getting started:
      - A first run: index.md
      - Installing: installing.md
  - Preparing the data:
      - Your own data: data.md
      - The manifest: manifest.md
      - A hospital's study: studies.md
      - Clinical variables: variables.md
      - Several labels, grades and numbers: tasks.md
      - Time to an event: survival.md
      - How images are read: images.md
  - Checking it:
      - Patients: patients.md
      - Splits and the audit: audit.md
  - Training a model:
      - automed fit: fit.md
      - Outlines: outlines.md
      - Networks: networks.md
      - Recipes and mixing: recipes.md
  - Reporting the results:
      - Reading the report: report.md
      - How far the statistics hold: statistics.md
      - Writing a paper: writing.md
  - Using the model:
      - Using a model: models.md
      - Several hospitals, and a new one: hospitals.md
      - A page for a clinician: serve.md
      - Features and heat maps: features.md
      - In a notebook: notebooks.md
  - Published methods:
      - Ant-colony selection: papers/aco.md
      - CORONA-Net: papers/corona-net.md
      - The three-step search: papers/three-step.md
  - Adding a method:
      - Writing a plugin: plugins.md
      - Reading another format: readers.md
      - Architecture: architecture.md
  - Looking things up:
      - Reference: reference.md
      - Performance and the cache: performance.md
      - Clusters: clusters.md
