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
    timeout-minutes: 120
    steps:
      # Plain git, so that the workflow runs no third-party code and leaves no token in the checkout.
      # The whole history is fetched, because the upgrade test builds the commit of the last release.
      - name: Check out
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git init --quiet
          git -c credential.helper='!gh auth git-credential' \
            fetch "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_SHA"
          git checkout --quiet FETCH_HEAD

      - name: Test
        run: .github/in-debian .ci/run

      - name: Upgrade from the last release
        run: ".github/in-debian .ci/run --full upgrade::"
