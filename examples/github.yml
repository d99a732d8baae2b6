# Runs phase 1 of a plan in one job, and the rest in another. Replace OWNER with where Coppice's repository is.
name: Plan
on: workflow_dispatch
permissions:
  contents: read
jobs:
  first:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: OWNER/coppice/action@main
        with:
          plan: plan.md
          model: anthropic/claude-sonnet-5-5
          arguments: --phase 1 --commit --max-cost 5 --max-time 1h
          artifact: first
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
  rest:
    needs: first
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: OWNER/coppice/action@main
        with:
          resume: first
          model: anthropic/claude-sonnet-5-5
          arguments: --max-cost 20 --max-time 4h
          artifact: rest
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
