name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - name: Install the toolchain, actionlint and glab
        run: |
          rustup default 1.100
          go install github.com/rhysd/actionlint/cmd/actionlint@latest
          go install gitlab.com/gitlab-org/cli/cmd/glab@latest
          echo "$HOME/go/bin" >> "$GITHUB_PATH"
      - run: .ci/run
  macos:
    runs-on: macos-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup default 1.100
      - name: Build the program and every test
        run: cargo build --locked --workspace --all-targets
      - name: Run the demo in the sandbox
        run: target/debug/agent demo
      # The end-to-end tests expect what only Linux's sandbox does, such as naming each denial.
      - name: Test the libraries, and the sandbox's profile against the system
        if: ${{ !cancelled() }}
        run: cargo test --locked --no-fail-fast --workspace --exclude coppice
