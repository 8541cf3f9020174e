site_name: semcache
site_description: A cache for the tool calls of LLM agents that stays right
site_dir: build/site
strict: true
use_directory_urls: false  # so that the site opens from disk
hooks: [docs/site.py]
exclude_docs: |
  site.py
  __pycache__/
not_in_nav: |
  /examples/
  /benchmarks/
  /calibration/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - toc: { permalink: true }
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_if_no_docstring: true
            show_signature_annotations: true
            show_source: false
            members_order: source
            filters: ["!^_"]
            merge_init_into_class: true
            docstring_options: { warn_missing_types: false }

nav:
  - Start: index.md
  - tutorial.md
  - guarantees.md
  - symptoms.md
  - glossary.md
  - Guides:
      - guides/search.md
      - guides/semantic.md
      - guides/judge.md
      - guides/models.md
      - guides/suggest.md
      - guides/policies.md
      - guides/invalidation.md
      - guides/lifetimes.md
      - guides/idempotency.md
      - guides/frameworks.md
      - guides/mcp.md
      - guides/stores.md
      - guides/operating.md
  - Reference:
      - reference/settings.md
      - reference/commands.md
      - reference/events.md
      - reference/guard.md
      - reference/formats.md
      - reference/api.md
  - Evidence:
      - evidence/hit-rates.md
      - evidence/freshness.md
      - evidence/workload.md
      - evidence/speed.md
  - About:
      - comparison.md
      - architecture.md
      - CHANGELOG.md
