# A tag releases; a manual run promotes or yanks. docs/releasing.md lists the variables and secrets.
# Keyless signatures name this file, so it must keep its name.
name: release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:
    inputs:
      task:
        description: What to do
        type: choice
        options: [promote, yank]
      version:
        description: The version, such as 1.2.3
        required: true

permissions: {}

# Each run rewrites the channels.
concurrency: release

jobs:
  publish:
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    environment: release
    permissions:
      contents: write # the gh-pages branch, and the GitHub release
      pages: write # a push with this token starts no Pages build by itself
      packages: write
      id-token: write # keyless signing
    steps:
      # Plain git, so that the workflow runs no third-party code and leaves no token in a checkout.
      # The source needs its history, because the upgrade test builds the commit of the last release.
      - name: Check out the source and the site
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          check_out() {
            git init --quiet "$1"
            git -C "$1" -c credential.helper='!gh auth git-credential' \
              fetch "${@:3}" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$2"
            git -C "$1" checkout --quiet FETCH_HEAD
          }
          check_out . "$GITHUB_SHA"
          check_out "$RUNNER_TEMP/site" gh-pages --depth 1
          echo "SITE_URL=$(gh api "repos/$GITHUB_REPOSITORY/pages" --jq .html_url)" >>"$GITHUB_ENV"
          echo "DOCKER_CONFIG=$RUNNER_TEMP/docker" >>"$GITHUB_ENV"

      - name: Log in to the registry
        env:
          TOKEN: ${{ github.token }}
          HOST: ${{ vars.REGISTRY_HOST }}
        run: docker login "${HOST:?}" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"

      - name: Release
        if: github.event_name == 'push'
        env:
          HOST: ${{ vars.REGISTRY_HOST }}
          OPM_IMAGE: ${{ vars.OPM_IMAGE }}
          CONTACT: ${{ vars.CONTACT }}
          CHART_KEY: ${{ secrets.CHART_KEY }}
          LARDER_PGP_PASSPHRASE: ${{ secrets.CHART_KEY_PASSPHRASE }}
        run: |
          printenv CHART_KEY >"$RUNNER_TEMP/chart.key"
          .github/in-debian cargo xtask release "${GITHUB_REF_NAME#v}" --keyless --online \
            --registry "$HOST/${GITHUB_REPOSITORY,,}" --site "$RUNNER_TEMP/site" --url "$SITE_URL" \
            --chart-key "$RUNNER_TEMP/chart.key" --opm-image "${OPM_IMAGE:?}" --contact "${CONTACT:?}"

      - name: Promote or yank
        if: github.event_name == 'workflow_dispatch'
        env:
          TASK: ${{ inputs.task }}
          VERSION: ${{ inputs.version }}
        run: .github/in-debian cargo xtask "$TASK" --keyless --site "$RUNNER_TEMP/site" -- "$VERSION"

      - name: Publish the site
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cd "$RUNNER_TEMP/site"
          sudo chown -R "$USER" .
          touch .nojekyll
          git add --all
          git -c user.name="$GITHUB_ACTOR" -c user.email="$GITHUB_ACTOR@users.noreply.github.com" \
            commit --allow-empty --message "Publish from run $GITHUB_RUN_ID"
          git -c credential.helper='!gh auth git-credential' push "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" HEAD:gh-pages
          gh api --method POST "repos/$GITHUB_REPOSITORY/pages/builds"

      - name: Publish the release notes
        if: github.event_name == 'push'
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          version=${GITHUB_REF_NAME#v}
          # A rerun finds the release there already.
          gh release view "$GITHUB_REF_NAME" >/dev/null 2>&1 ||
            gh release create "$GITHUB_REF_NAME" --verify-tag --title "Larder $version" \
              --notes-file "$RUNNER_TEMP/site/releases/$version/notes.md"
