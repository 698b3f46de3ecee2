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
    - id: source
      name: Identify this version of the tool
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        hash=$(find Cargo.toml Cargo.lock crates -type f | LC_ALL=C sort | git hash-object --stdin-paths | git hash-object --stdin)
        echo "hash=$hash" >>"$GITHUB_OUTPUT"

    - id: cache
      name: Restore the tool
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/tidytest
        key: tidytest-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.hash }}

    - name: Build the tool
      if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      # Away from the project, whose toolchain may be too old for it.
      working-directory: ${{ runner.temp }}
      run: cargo install --locked --path "$GITHUB_ACTION_PATH/crates/cargo-tidytest" --root tidytest --target-dir tidytest-build

    # Now, since a failed job saves no cache at its end.
    - name: Save the tool
      if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/tidytest
        key: ${{ steps.cache.outputs.cache-primary-key }}

    - name: Run the tests
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGS: ${{ inputs.args }}
      run: |
        echo "$RUNNER_TEMP/tidytest/bin" >>"$GITHUB_PATH"
        # xargs splits the words and honours quotes, but runs nothing that they hold.
        words=()
        while IFS= read -r word; do [ -z "$word" ] || words+=("$word"); done < <(xargs printf '%s\n' <<<"$ARGS")
        "$RUNNER_TEMP/tidytest/bin/cargo-tidytest" "${words[@]}"
