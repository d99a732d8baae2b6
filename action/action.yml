name: Coppice
description: Runs a plan or a task with Coppice, and uploads the run folder and the final patch however it ends.
inputs:
  plan:
    description: The plan to run. Give this or `task`.
  task:
    description: One task to run.
  model:
    description: PROVIDER/NAME. Pass that provider's key in `env`.
    required: true
  arguments:
    description: More arguments, such as `--phase 1 --max-cost 5`.
  resume:
    description: The name of an earlier job's artifact, whose run this job goes on with.
  phase:
    description: With `resume`, the label of the one waiting phase that this job works on.
  join:
    description: With `resume`, a pattern for the artifacts of the jobs that worked on single phases.
  artifact:
    description: The name to upload under.
    default: coppice
outputs:
  exit-code:
    description: The agent's exit code.
    value: ${{ steps.run.outputs.exit-code }}
  phases:
    description: After `--spread`, a JSON list of the labels of the phases that wait for jobs of their own.
    value: ${{ steps.run.outputs.phases }}
runs:
  using: composite
  steps:
    - name: Install Coppice
      shell: bash
      run: |
        rustup toolchain install 1.100 --profile minimal
        [ -x "$RUNNER_TEMP/coppice-tool/bin/agent" ] ||
          cargo +1.100 install --locked --path "$GITHUB_ACTION_PATH/../crates/cli" --root "$RUNNER_TEMP/coppice-tool"
        "$GITHUB_ACTION_PATH/sandbox.sh" "$RUNNER_TEMP/coppice-tool/bin/agent"
    - if: inputs.resume != ''
      uses: actions/download-artifact@v8
      with:
        name: ${{ inputs.resume }}
        path: ${{ runner.temp }}/coppice/${{ inputs.artifact }}
    - if: inputs.join != ''
      uses: actions/download-artifact@v8
      with:
        pattern: ${{ inputs.join }}
        merge-multiple: true
        path: ${{ runner.temp }}/coppice/${{ inputs.artifact }}
    - id: run
      name: Run Coppice
      shell: bash
      env:
        AGENT_MODEL: ${{ inputs.model }}
        COPPICE_AGENT: ${{ runner.temp }}/coppice-tool/bin/agent
        COPPICE_ARGUMENTS: ${{ inputs.arguments }}
        COPPICE_OUTPUT: ${{ runner.temp }}/coppice/${{ inputs.artifact }}
        COPPICE_PHASE: ${{ inputs.phase }}
        COPPICE_PLAN: ${{ inputs.plan }}
        COPPICE_TASK: ${{ inputs.task }}
      run: exec "$GITHUB_ACTION_PATH/run.sh"
    - if: always()
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/coppice/${{ inputs.artifact }}
