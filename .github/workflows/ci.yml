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
          # For cargo install --git, and to build the previous release.
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          rustup component add clippy rustfmt
      - run: .ci/run ${{ github.ref_type == 'tag' && '--release' || '' }}
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error

  # Only the offline commands build here.
  macos:
    if: github.ref_type == 'tag'
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: |
          rustup toolchain install 1.95.0 --profile minimal
          cargo +1.95.0 build --locked --release --target aarch64-apple-darwin
          cp target/aarch64-apple-darwin/release/prejoin prejoin-macos-aarch64
      - name: Run the offline commands
        shell: bash
        run: |
          ./prejoin-macos-aarch64 plan -c config/smallest.yaml --instance-type m5n.xlarge
          cp tests/launch/nodeclass.yaml "$RUNNER_TEMP"
          ./prejoin-macos-aarch64 user-data -c config/smallest.yaml --baked --into "$RUNNER_TEMP/nodeclass.yaml"
          ./prejoin-macos-aarch64 lint --strict --baked "$RUNNER_TEMP/nodeclass.yaml"
      - uses: actions/upload-artifact@v4
        with:
          name: macos
          path: prejoin-macos-aarch64
          if-no-files-found: error

  # Publishes the very files that were tested.
  release:
    if: github.ref_type == 'tag'
    needs: [check, macos]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum prejoin-macos-aarch64 >>SHA256SUMS
      - name: Check that the tag is the binary's version
        run: |
          chmod +x prejoin-x86_64
          test "$(./prejoin-x86_64 --version)" = "prejoin ${GITHUB_REF_NAME#v}"
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
