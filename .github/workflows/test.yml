name: test
on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
  workflow_call:
permissions:
  contents: read
concurrency:
  group: test-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    env:
      # The slow suites run weekly, and on request.
      TARGET: ${{ (github.event_name == 'schedule' || github.event_name == 'workflow_dispatch') && 'test-all' || 'test' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # ci/e2e/compat builds earlier releases from the history.
          fetch-depth: 0
      - uses: ./.github/actions/host
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      # With it, make takes its tools from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: make "$TARGET"
