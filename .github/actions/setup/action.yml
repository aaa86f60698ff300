name: Set up oombench
description: Installs the checked-out oombench, and puts its commands on PATH.

inputs:
  group:
    description: A dependency group of pyproject.toml to install too.
    default: ""

runs:
  using: composite
  steps:
    - uses: astral-sh/setup-uv@v7
      with:
        enable-cache: false  # stacks would put many gigabytes into it
    - shell: bash
      env:
        GROUP: ${{ inputs.group }}
        UV_CONSTRAINT: constraints.txt
        UV_BUILD_CONSTRAINT: constraints.txt
      run: |
        uv venv --python 3.11 .venv
        uv pip install --python .venv --editable . ${GROUP:+--group "$GROUP"}
        echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
