name: test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        tier: ${{ fromJSON(contains(fromJSON('["push", "pull_request"]'), github.event_name) && '["default"]' || '["default", "accuracy", "full"]') }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # Debian has Chromium as a package. Namespaces, cgroups, ptrace and perf events need the privileges.
    container:
      image: rust:1.95-bookworm
      options: --privileged --init
    steps:
      - run: apt-get -qq update && apt-get -qq install -y --no-install-recommends python3-venv
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$PWD" && git switch -C tested
      - run: rustup component add clippy rustfmt
      - run: scripts/test ${{ matrix.tier }}
        env:
          CARGO_INCREMENTAL: "0"
