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
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      # This is the oldest supported Rust, so that a new lint cannot fail an unchanged commit.
      - run: rustup toolchain install 1.95 --profile minimal --component rustfmt,clippy && rustup default 1.95
      # Ubuntu refuses bubblewrap its namespaces, and the sandbox's tests would be left out.
      - if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  build:
    if: github.ref_type == 'tag'
    needs: check
    strategy:
      matrix:
        # A binary starts only on a glibc as new as its builder's, so Linux builds on an older image.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo build --release --locked
      - name: Pack the binary
        run: |
          test "$(target/release/brood --version)" = "brood ${GITHUB_REF_NAME#v}"
          tar -czf "brood-$GITHUB_REF_NAME-$(rustc --print host-tuple).tar.gz" LICENSE -C target/release brood
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: brood-*.tar.gz

  release:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Attach the binaries to the tag's release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum brood-*.tar.gz > SHA256SUMS
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --notes "See CHANGELOG.md."
          gh release upload "$GITHUB_REF_NAME" brood-*.tar.gz SHA256SUMS --clobber
