name: poolbench speed gate
description: Fail a pull request that makes a pooling layer slower, or makes it use more memory.

inputs:
  plugin:
    description: The Python file that registers your pool, relative to the repository.
    required: true
  args:
    description: More options of `poolbench profile`, quoted as in a shell.
    default: ""
  requirements:
    description: A requirements file with what the plugin needs beyond torch and poolbench.
    default: ""
  base:
    description: The commit or branch to compare with.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
  python-version:
    description: The Python to run it with.
    default: "3.15"
  artifact:
    description: The name of the uploaded report. Each job of a workflow needs its own.
    default: speed-gate

outputs:
  folder:
    description: The folder with report.md, profile.json and the exports under ci/.
    value: ${{ runner.temp }}/${{ inputs.artifact }}

runs:
  using: composite
  steps:
    # Checking out again would remove what earlier steps have built.
    - if: hashFiles('.git/HEAD') == ''
      uses: actions/checkout@v7
      with:
        persist-credentials: false
    # The whole base, so that the old plugin imports the old modules beside it.
    - if: inputs.base != '' && !startsWith(inputs.base, '0000000000') # as for a new branch
      uses: actions/checkout@v7
      with:
        ref: ${{ inputs.base }}
        path: .poolbench-base
        persist-credentials: false
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false
    - name: Install poolbench, with torch's CPU wheel
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        REQUIREMENTS: ${{ inputs.requirements }}
        UV_SYSTEM_PYTHON: 0 # whatever the workflow sets
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/poolbench"
        # shellcheck source=/dev/null
        source "$RUNNER_TEMP"/poolbench/*/activate
        python -m pip install uv
        uv pip install --compile-bytecode --torch-backend cpu "$GITHUB_ACTION_PATH" ${REQUIREMENTS:+-r "$REQUIREMENTS"}
    - name: Time the plugin against its base
      shell: bash
      env:
        PLUGIN: ${{ inputs.plugin }}
        ARGS: ${{ inputs.args }}
        BASE: ${{ inputs.base }}
        OUT: ${{ runner.temp }}/${{ inputs.artifact }}
      run: |
        # shellcheck source=/dev/null
        source "$RUNNER_TEMP"/poolbench/*/activate
        if [ -z "${BASE//0/}" ]; then
          echo "::error::This event has no base commit. Name one with the input base."
          exit 2
        elif [ -e "$PLUGIN" ] && [ ! -e ".poolbench-base/$PLUGIN" ]; then
          echo "::warning::The base has no $PLUGIN, so nothing is compared."
          exit 0
        fi
        # shlex splits the options as a shell would, and expands nothing.
        python -Pc 'import os, runpy, shlex, sys; sys.argv += shlex.split(os.environ["ARGS"]); runpy.run_module("poolbench", run_name="__main__")' \
          profile --out "$OUT" --plugin "$PLUGIN" --against-plugin ".poolbench-base/$PLUGIN"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/${{ inputs.artifact }}
        if-no-files-found: ignore
