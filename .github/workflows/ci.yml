name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - name: Allow the user namespaces that the sandbox tests need
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install the toolchain and actionlint
        run: |
          rustup default 1.95
          go install github.com/rhysd/actionlint/cmd/actionlint@latest
          echo "$HOME/go/bin" >> "$GITHUB_PATH"
      - run: .ci/run
