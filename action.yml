name: cuvet
description: Runs a command under cuvet, with no GPU needed, and shows the findings in code scanning.

inputs:
  command:
    description: The shell commands to check, such as `ctest --test-dir build`.
    required: true
  options:
    description: cuvet's own options, such as `--fail-on warning`.
    default: ""
  wheel:
    description: The path or URL of cuvet's wheel. Without one, cuvet is built from this action's source, which needs conda, and cached.
    default: ""
  nvcc:
    description: Whether to install NVIDIA's compiler too, for `cuvet app.cu` in later steps.
    default: "false"
  upload-sarif:
    description: "Whether to upload the report, which needs the permission `security-events: write`."
    default: "true"
  name:
    description: Tells this run's cache and report from those of the workflow's other runs of cuvet.
    default: cuvet

outputs:
  sarif:
    description: The path of the report.
    value: ${{ runner.temp }}/cuvet/report.sarif

runs:
  using: composite
  steps:
    - id: source
      if: inputs.wheel == ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/action.sh" identify'

    - id: built
      if: inputs.wheel == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/cuvet/wheel
        key: cuvet-wheel-${{ steps.source.outputs.digest }}

    - shell: bash
      env:
        WHEEL: ${{ inputs.wheel }}
        WITH_NVCC: ${{ inputs.nvcc }}
      run: '"$GITHUB_ACTION_PATH/packaging/action.sh" install'

    # At once, since a job that has findings fails, and would save nothing at its end.
    - if: inputs.wheel == '' && steps.built.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/cuvet/wheel
        key: cuvet-wheel-${{ steps.source.outputs.digest }}

    - uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/cuvet/kernels
        key: cuvet-kernels-${{ inputs.name }}-${{ github.sha }}
        restore-keys: cuvet-kernels-${{ inputs.name }}-

    - id: check
      shell: bash
      env:
        OPTIONS: ${{ inputs.options }}
        COMMAND: ${{ inputs.command }}
      run: '"$GITHUB_ACTION_PATH/packaging/action.sh" check'

    - if: ${{ !cancelled() && inputs.upload-sarif == 'true' && steps.check.outputs.has-report == 'true' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ runner.temp }}/cuvet/report.sarif
        category: ${{ inputs.name }}
