# Measures new commits, keeps the results on a branch of their own and publishes the site.
#
# Set Settings > Pages > Source to "GitHub Actions". The site replaces whatever the repository
# publishes there; to keep that, delete the "pages" job.
name: crucible-history

on:
  push:
    branches: ["main"]

permissions: {}

concurrency:
  group: crucible-history

defaults:
  run:
    shell: bash

env:
  CRUCIBLE_TIMER_SOURCE: ".[suite]"
  CONFIG: "asv.conf.json"
  RESULTS_DIR: ".asv/results"
  RESULTS_BRANCH: crucible-results
  MACHINE: ci-gpu # names the history, so keep it when the runner's host changes

jobs:
  measure:
    runs-on: self-hosted # the label of your GPU runner
    timeout-minutes: 240
    permissions:
      contents: write
    env:
      VENV: ${{ github.workspace }}.venv
    outputs:
      site: ${{ steps.site.outcome }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - name: Install
        run: |
          : "${CRUCIBLE_TIMER_SOURCE:?is empty; set it in this file to git+https://HOST/PATH@COMMIT}"
          python3 -m venv --clear --system-site-packages "$VENV"
          "$VENV/bin/pip" install --quiet "$CRUCIBLE_TIMER_SOURCE"
          # The runner's own torch is reused. Install your project's dependencies here too.
          "$VENV/bin/pip" install --quiet torch
      - name: Require a GPU
        run: |
          "$VENV/bin/crucible-timer" probe --quick --json | "$VENV/bin/python" -c '
          import json, sys
          if not json.load(sys.stdin)["gpu_name"]:
              sys.exit("This runner has no usable GPU; fix it, or choose another in this file.")'
      - name: Restore the results
        id: restore
        run: |
          if [ "$(git rev-parse --is-shallow-repository)" = true ]; then
            git fetch --quiet --unshallow origin "$(git rev-parse HEAD)"
          fi
          mkdir -p "$RESULTS_DIR"
          git update-ref -d refs/crucible/results
          stored=$(git ls-remote origin "refs/heads/$RESULTS_BRANCH")
          if [ -n "$stored" ]; then
            git fetch --quiet origin "refs/heads/$RESULTS_BRANCH:refs/crucible/results"
            git archive refs/crucible/results | tar -x -C "$RESULTS_DIR"
          fi
      - name: Measure
        run: |
          # The last 20 commits, back to the one that added the config, less those already measured.
          # It stops before the job times out, so that what is finished can be saved.
          first=$(git log --first-parent --diff-filter=A --max-count=1 --format=%H -- "$CONFIG")
          git rev-list --first-parent --max-count=20 HEAD --not "$first^@" |
            timeout 3h "$VENV/bin/asv" run HASHFILE:- \
              --config "$CONFIG" --machine "$MACHINE" --skip-existing-commits
      - name: Save the results
        if: ${{ !cancelled() && steps.restore.outcome == 'success' }}
        run: |
          (
            # An index of its own, so that the checkout stays as it is.
            export GIT_INDEX_FILE="$VENV/results.index"
            export GIT_AUTHOR_NAME=crucible-timer GIT_AUTHOR_EMAIL=crucible-timer@localhost
            export GIT_COMMITTER_NAME="$GIT_AUTHOR_NAME" GIT_COMMITTER_EMAIL="$GIT_AUTHOR_EMAIL"
            git --work-tree="$RESULTS_DIR" add --all --force
            tree=$(git write-tree)
            parent=$(git rev-parse --quiet --verify refs/crucible/results || true)
            if [ -z "$parent" ] || [ "$tree" != "$(git rev-parse "$parent^{tree}")" ]; then
              commit=$(git commit-tree ${parent:+-p "$parent"} -m "Measure $(git rev-parse HEAD)" "$tree")
              git push --quiet origin "$commit:refs/heads/$RESULTS_BRANCH"
            fi
          )
      - name: Build the site
        id: build
        if: ${{ !cancelled() && steps.restore.outcome == 'success' }}
        run: |
          "$VENV/bin/asv" publish --config "$CONFIG"
      - uses: actions/upload-pages-artifact@v5
        id: site
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        with:
          path: ".asv/html"

  pages:
    needs: measure
    if: ${{ !cancelled() && needs.measure.outputs.site == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/deploy-pages@v5
        id: deploy
