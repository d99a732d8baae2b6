name: Coppice
description: Runs a plan or a task with Coppice, or one of its bot's three jobs, and uploads the run however it ends.
inputs:
  plan:
    description: The plan to run. Give this or `task`.
  task:
    description: One task to run. With `resume`, a new task follows up on the run.
  model:
    description: PROVIDER/NAME. Pass that provider's key in `env`.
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
  bot:
    description: Which of the bot's jobs this is, `prepare`, `work` or `publish`.
  token:
    description: The token for `prepare` and `publish`. No other job is given it.
    default: ${{ github.token }}
outputs:
  exit-code:
    description: The agent's exit code.
    value: ${{ steps.run.outputs.exit-code }}
  phases:
    description: After `--spread`, a JSON list of the labels of the phases that wait for jobs of their own.
    value: ${{ steps.run.outputs.phases }}
  commit:
    description: After `prepare`, the commit to check out and install dependencies from. It is empty if there is nothing to do.
    value: ${{ steps.forge.outputs.commit }}
runs:
  using: composite
  steps:
    - name: Install Coppice
      shell: bash
      env:
        REPOSITORY: ${{ github.server_url }}/${{ github.action_repository }}
        REF: ${{ github.action_ref }}
      run: |
        "$GITHUB_ACTION_PATH/install.sh" "$REPOSITORY" "$REF" "$RUNNER_TEMP/coppice-tool"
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
    # The work may have died before it had anything to upload, and people must still be told.
    - if: inputs.bot == 'publish'
      continue-on-error: true
      uses: actions/download-artifact@v8
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/coppice/${{ inputs.artifact }}
    # This comes last, so that the work cannot change what was asked.
    - if: inputs.bot == 'work' || inputs.bot == 'publish'
      uses: actions/download-artifact@v8
      with:
        name: ${{ inputs.artifact }}-request
        path: ${{ runner.temp }}/coppice/${{ inputs.artifact }}
    - id: forge
      if: inputs.bot == 'prepare' || inputs.bot == 'publish'
      name: Speak to GitHub
      shell: bash
      env:
        COPPICE_ARTIFACT: ${{ inputs.artifact }}
        COPPICE_OUTPUT: ${{ runner.temp }}/coppice/${{ inputs.artifact }}
        GH_ENTERPRISE_TOKEN: ${{ inputs.token }}
        GH_TOKEN: ${{ inputs.token }}
        STEP: ${{ inputs.bot }}
      run: exec "$RUNNER_TEMP/coppice-tool/bin/agent" ci "$STEP"
    - if: steps.forge.outputs.commit != ''
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}-request
        path: ${{ runner.temp }}/coppice/${{ inputs.artifact }}
        overwrite: true
    - id: run
      if: inputs.bot == '' || inputs.bot == 'work'
      name: Run Coppice
      shell: bash
      env:
        AGENT_MODEL: ${{ inputs.model }}
        COPPICE_ARGUMENTS: ${{ inputs.arguments }}
        COPPICE_OUTPUT: ${{ runner.temp }}/coppice/${{ inputs.artifact }}
        COPPICE_PHASE: ${{ inputs.phase }}
        COPPICE_PLAN: ${{ inputs.plan }}
        COPPICE_TASK: ${{ inputs.task }}
      run: exec "$RUNNER_TEMP/coppice-tool/bin/agent" ci run
    # A run that was killed has not been searched for secrets, and has no exit code.
    - if: always() && steps.run.outputs.exit-code != ''
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/coppice/${{ inputs.artifact }}
        overwrite: true
