name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      # Debian 12, whose systemd and kernels the VM tests boot.
      image: rust:1.95.0-bookworm
      # For namespaces, BPF and tap devices.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
        with:
          # cargo install --git cannot take a shallow clone.
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          rustup component add clippy rustfmt
      - run: .ci/run
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error

  # Publishes the very files that were tested.
  release:
    if: github.ref_type == 'tag'
    needs: check
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - name: Check that the tag is the binary's version
        run: |
          chmod +x prejoin-x86_64
          test "$(./prejoin-x86_64 --version)" = "prejoin ${GITHUB_REF_NAME#v}"
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
