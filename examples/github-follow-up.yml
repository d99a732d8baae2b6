# A review of one of Coppice's pull requests gives further commits and a reply, from the same run.
# Replace OWNER with where Coppice's repository is. docs/bot.md says how to set it up.
name: Coppice on reviews
on:
  pull_request_review:
    types: [submitted]
permissions: {}
# A run that waits gives way to a newer one, so a stranger's review gets a group of its own.
concurrency: >-
  coppice-${{ contains(fromJSON('["OWNER", "MEMBER", "COLLABORATOR"]'), github.event.review.author_association)
  && github.event.pull_request.number || github.run_id }}
jobs:
  prepare:
    if: github.event.pull_request.head.repo.full_name == github.repository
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
