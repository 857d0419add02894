name: mif check
description: Lint a MIF or OKF bundle, and show the findings as annotations.
branding:
  icon: check-circle
  color: blue

inputs:
  path:
    description: The bundle's directory.
    default: .
  args:
    description: Additional options for `mif check`, separated by spaces, such as `--strict --level 2`.
    default: ""
  audit:
    description: Whether to add an audit to the job's summary.
    default: "false"
  stale:
    description: >-
      Whether to add the stale pages to the job's summary. It needs the whole history, so give `actions/checkout`
      `fetch-depth: 0`.
    default: "false"
  python-version:
    description: The Python version to run on, 3.15 or later. The job's default Python is not changed.
    default: "3.15"

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false
    # Inputs are passed as environment variables, so that they cannot inject shell code.
    - shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        BUNDLE: ${{ inputs.path }}
        ARGS: ${{ inputs.args }}
        AUDIT: ${{ inputs.audit }}
        STALE: ${{ inputs.stale }}
      run: |
        set -o noglob
        "$PYTHON" -m venv "$RUNNER_TEMP/mif"
        bin="$RUNNER_TEMP/mif/bin"
        [ -d "$bin" ] || bin="$RUNNER_TEMP/mif/Scripts"
        "$bin/python" -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        # Forward the options that `mif audit` and `mif stale` share with `mif check`.
        audit_options=()
        shared_options=(--format markdown)
        # shellcheck disable=SC2086
        set -- $ARGS
        while [ $# -gt 0 ]; do
          case "$1" in
            --exclude=* | --root=* | --now=*) shared_options+=("$1") ;;
            --exclude | --root | --now) shared_options+=("$1" "${2-}") ;;
            --profile=* | --ontologies=*) audit_options+=("$1") ;;
            --profile | --ontologies) audit_options+=("$1" "${2-}") ;;
            --level=*) audit_options+=("--require-level=${1#*=}") ;;
            --level) audit_options+=(--require-level "${2-}") ;;
          esac
          shift
        done
        if [ "$AUDIT" = true ]; then
          "$bin/mif" audit "${shared_options[@]}" "${audit_options[@]}" -- "$BUNDLE" >> "$GITHUB_STEP_SUMMARY" || true
        fi
        if [ "$STALE" = true ]; then
          if [ "$(git -C "$BUNDLE" rev-parse --is-shallow-repository 2> /dev/null)" = true ]; then
            echo "::warning::The stale report needs the whole history. Give actions/checkout 'fetch-depth: 0'."
          fi
          # GitHub rejects a summary above 1 MiB.
          "$bin/mif" stale "${shared_options[@]}" --limit 500 -- "$BUNDLE" >> "$GITHUB_STEP_SUMMARY" || true
        fi
        # shellcheck disable=SC2086
        "$bin/mif" check --quiet --format github $ARGS -- "$BUNDLE"
