# A tag such as v0.1.0 makes a draft release. docs/installing.md lists its files and the settings.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

env:
  MATURIN_VERSION: 1.17.3
  RUST_VERSION: "1.95"
  # Without this variable of the repository, the images are built and checked but not pushed.
  IMAGE: ${{ vars.IMAGE }}

jobs:
  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: .github/release/check-tag "$GITHUB_REF_NAME"
      - uses: PyO3/maturin-action@v1
        with:
          maturin-version: v${{ env.MATURIN_VERSION }}
          rust-toolchain: ${{ env.RUST_VERSION }}
          command: sdist
          args: --out dist
      - run: python3 -m pip wheel --no-deps --wheel-dir dist ./clients/python
      - run: npm ci && npm pack --pack-destination ../../dist
        working-directory: clients/typescript
      - uses: actions/upload-artifact@v7
        with:
          name: source
          path: dist
          if-no-files-found: error

  wheel:
    needs: source
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # The action's container runs as root, and the later steps write to this folder too.
      - run: mkdir dist
      - uses: PyO3/maturin-action@v1
        with:
          maturin-version: v${{ env.MATURIN_VERSION }}
          rust-toolchain: ${{ env.RUST_VERSION }}
          target: ${{ runner.arch == 'ARM64' && 'aarch64' || 'x86_64' }}
          # The oldest glibc that ONNX Runtime's wheel runs on.
          manylinux: "2_28"
          args: --release --locked --out dist
      - run: .github/release/archive dist/nextup-*.whl
      - run: .github/release/check-files dist/nextup-*.whl dist/nextup-*-linux-*.tar.gz
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  images:
    needs: source
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: .github/release/images build
      - if: env.IMAGE != ''
        run: .github/release/images push
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}

  release:
    needs: [wheel, images]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - run: sha256sum -- * > SHA256SUMS
        working-directory: dist
      - if: env.IMAGE != ''
        run: .github/release/images join
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --notes-file CHANGELOG.md
        env:
          GH_TOKEN: ${{ github.token }}
