# A new pull request gets a review, with each finding at its line.
# Replace OWNER with where Coppice's repository is. docs/bot.md says how to set it up.
name: Coppice reviews
on:
  pull_request:
    types: [opened, reopened, ready_for_review]
permissions: {}
concurrency: coppice-review-${{ github.event.pull_request.number }}
jobs:
  prepare:
    if: github.event.pull_request.head.repo.full_name == github.repository && !github.event.pull_request.draft
    runs-on: ubuntu-24.04
    permissions:
      actions: read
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
          arguments: --max-cost 5 --max-time 30m --patience 10m
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
  publish:
    needs: [prepare, work]
    if: always() && needs.prepare.outputs.commit != ''
    runs-on: ubuntu-24.04
    permissions:
      pull-requests: write
    steps:
      - uses: OWNER/coppice/action@main
        with:
          bot: publish
