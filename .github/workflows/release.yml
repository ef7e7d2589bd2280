name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: scripts/release
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes target/packages/*
        env:
          GH_TOKEN: ${{ github.token }}
