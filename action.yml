name: tidytest
description: Run a Rust test suite, fail if it leaves a trace, and annotate the line that left it

inputs:
  args:
    description: The arguments for `cargo tidytest`, split and quoted as in a shell
    default: --workspace
  working-directory:
    description: Where to run it
    default: .

runs:
  using: composite
  steps:
    - id: key
      name: Identify this version of the tool, and the runner's image
      shell: bash
      run: |
        bash "$GITHUB_ACTION_PATH/action/cache-key"

    - id: cache
      name: Restore the tool
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/tidytest
        key: ${{ steps.key.outputs.key }}

    - name: Build the tool
      if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: |
        bash "$GITHUB_ACTION_PATH/action/build"

    # Now, since a failed job saves no cache at its end.
    - name: Save the tool
      if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/tidytest
        key: ${{ steps.cache.outputs.cache-primary-key }}

    - name: Run the tests
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        TIDYTEST_ARGS: ${{ inputs.args }}
      run: |
        bash "$GITHUB_ACTION_PATH/action/run"
