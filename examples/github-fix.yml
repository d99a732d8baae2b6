# A failed run of the workflow called CI gives a pull request with a fix, made from its log.
# Replace OWNER with where Coppice's repository is. docs/bot.md says how to set it up.
name: Coppice on failures
# This trigger has the secrets even when a fork's run has failed. `prepare` lets no fork's commit through.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: [CI]
    types: [completed]
permissions: {}
concurrency: >-
  coppice-fix-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}
jobs:
  prepare:
    if: >-
      github.event.workflow_run.conclusion == 'failure'
      && github.event.workflow_run.head_repository.full_name == github.repository
    runs-on: ubuntu-24.04
    permissions:
      actions: read
      contents: read
      pull-requests: read
    outputs:
      commit: ${{ steps.agent.outputs.commit }}
    steps:
      - id: agent
        uses: OWNER/coppice/action@main
        with:
          bot: prepare
  work:
    needs: prepare
    if: needs.prepare.outputs.commit != ''
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          ref: ${{ needs.prepare.outputs.commit }}
          fetch-depth: 0
          persist-credentials: false
      # The model's commands have no network, so install what the tests need here.
      # This commit has none of the model's work yet.
      - name: Install the project's dependencies
        run: echo "Replace this line, as with npm ci or cargo fetch."
      - uses: OWNER/coppice/action@main
        with:
          bot: work
          model: anthropic/claude-sonnet-5-5
          arguments: --max-cost 5 --max-time 1h --patience 30m
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
  publish:
    needs: [prepare, work]
    if: always() && needs.prepare.outputs.commit != ''
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: OWNER/coppice/action@main
        with:
          bot: publish
