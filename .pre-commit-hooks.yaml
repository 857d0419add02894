# Each file is checked against its whole bundle, so one process for all files is faster than several in parallel.
# pre-commit passes no file names for a commit that only deletes files, so the hooks always run.
- id: mif-check
  name: mif check
  description: Lint the MIF concepts that changed, and what the commit breaks in others.
  entry: mif check --quiet --pre-commit
  language: python
  language_version: python3.15
  files: \.md$
  always_run: true
  require_serial: true

- id: mif-fix
  name: mif check --fix
  description: The same, after applying the safe fixes to the concepts that changed.
  entry: mif check --quiet --pre-commit --fix
  language: python
  language_version: python3.15
  files: \.md$
  always_run: true
  require_serial: true
