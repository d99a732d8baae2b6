# Spreads two waves of a plan over a matrix each. The last job runs whatever is left by itself.
# For more waves, repeat `join1` and `wave2`. Replace OWNER with where Coppice's repository is.
name: Plan in waves
on: workflow_dispatch
permissions:
  contents: read
jobs:
  start:
    runs-on: ubuntu-24.04
    outputs:
      phases: ${{ steps.agent.outputs.phases }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - id: agent
        uses: OWNER/coppice/action@main
        with:
          model: anthropic/claude-sonnet-5-5
          plan: plan.md
          arguments: --jobs 16 --spread --commit --max-cost 10
          artifact: start
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
  wave1:
    needs: start
    if: ${{ !cancelled() && needs.start.result == 'success' && needs.start.outputs.phases != '[]' }}
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        phase: ${{ fromJSON(needs.start.outputs.phases) }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: OWNER/coppice/action@main
        with:
          model: anthropic/claude-sonnet-5-5
          resume: start
          phase: ${{ matrix.phase }}
          arguments: --max-cost 10
          artifact: wave1-${{ matrix.phase }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
  join1:
    needs: [start, wave1]
    if: ${{ !cancelled() && needs.start.result == 'success' }}
    runs-on: ubuntu-24.04
    outputs:
      phases: ${{ steps.agent.outputs.phases }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - id: agent
        uses: OWNER/coppice/action@main
        with:
          model: anthropic/claude-sonnet-5-5
          resume: start
          join: wave1-*
          arguments: --spread --max-cost 10
          artifact: join1
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
  wave2:
    needs: join1
    if: ${{ !cancelled() && needs.join1.result == 'success' && needs.join1.outputs.phases != '[]' }}
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        phase: ${{ fromJSON(needs.join1.outputs.phases) }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: OWNER/coppice/action@main
        with:
          model: anthropic/claude-sonnet-5-5
          resume: join1
          phase: ${{ matrix.phase }}
          arguments: --max-cost 10
          artifact: wave2-${{ matrix.phase }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
  finish:
    needs: [join1, wave2]
    if: ${{ !cancelled() && needs.join1.result == 'success' }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: OWNER/coppice/action@main
        with:
          model: anthropic/claude-sonnet-5-5
          resume: join1
          join: wave2-*
          arguments: --max-cost 20
          artifact: finished
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
