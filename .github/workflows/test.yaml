name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      # Plain git, so that the workflow runs no third-party code and leaves no token in the checkout.
      - name: Check out
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git init --quiet
          git -c credential.helper='!gh auth git-credential' \
            fetch --depth 1 "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_SHA"
          git checkout --quiet FETCH_HEAD

      # The lab's packages are pinned to Debian 12, hence the container. Its conda client is the runner's. The cache
      # is a volume, because containerd cannot stack its overlays on Docker's.
      - name: Test
        run: |
          sudo modprobe br_netfilter
          docker run --rm --init --privileged --cgroupns host \
            --volume "$PWD:/larder" --workdir /larder \
            --volume "$CONDA:$CONDA" --env CONDA \
            --volume larder-cache:/cache --env LARDER_CACHE=/cache \
            rust:1.95-bookworm \
            bash -c 'rustup component add clippy rustfmt && PATH=$PATH:$CONDA/condabin .ci/run'
