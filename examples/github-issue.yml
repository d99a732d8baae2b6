# The label `coppice`, or a comment that starts with /coppice, gives a branch and a pull request.
# Replace OWNER with where Coppice's repository is. docs/bot.md says how to set it up.
name: Coppice on issues
# Anybody can comment. `prepare` lets through only people who may write to the repository.
on: # zizmor: ignore[dangerous-triggers]
  issues:
    types: [labeled]
  issue_comment:
    types: [created]
permissions: {}
# A run that waits gives way to a newer one, so only those that will do the work share a group.
concurrency: >-
  coppice-${{ (github.event.label.name == 'coppice' || startsWith(github.event.comment.body, '/coppice')
  && contains(fromJSON('["OWNER", "MEMBER", "COLLABORATOR"]'), github.event.comment.author_association))
  && github.event.issue.number || github.run_id }}
jobs:
  prepare:
    if: github.event.label.name == 'coppice' || startsWith(github.event.comment.body, '/coppice')
    runs-on: ubuntu-24.04
    permissions:
      actions: read
      issues: write
      pull-requests: write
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
          arguments: --max-cost 20 --max-time 4h --patience 30m
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
  publish:
    needs: [prepare, work]
    if: always() && needs.prepare.outputs.commit != ''
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      issues: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: OWNER/coppice/action@main
        with:
          bot: publish
