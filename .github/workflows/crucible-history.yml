# Measures new commits, keeps the results on a branch of their own and builds the site.
#
# The site is the run's artifact "crucible-site", for those who can read the repository.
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
  ENV_DIR: ".asv/env"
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
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          fetch-depth: 0
      - name: Install
        env:
          CRUCIBLE_TIMER_TOKEN: ${{ secrets.CRUCIBLE_TIMER_TOKEN }} # only if the source is private
        run: |
          : "${CRUCIBLE_TIMER_SOURCE:?is empty; set it in this file to git+https://HOST/PATH@COMMIT}"
          # It borrows the packages of python3, which may itself be in a virtual environment.
          python3 -m venv --clear --without-pip "$VENV"
          packages=$("$VENV/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
          python3 -c 'import site
          for path in [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE) + site.getsitepackages():
              print(f"import site; site.addsitedir({path!a})")' >"$packages/runner.pth"
          "$VENV/bin/python" -c 'import pip' 2>/dev/null || "$VENV/bin/python" -m ensurepip
          (
            if [ -n "${CRUCIBLE_TIMER_TOKEN:-}" ]; then
              export GIT_ASKPASS="$VENV/token"
              printf '#!/bin/sh\nprintenv CRUCIBLE_TIMER_TOKEN\n' >"$GIT_ASKPASS"
              chmod +x "$GIT_ASKPASS"
            fi
            "$VENV/bin/python" -m pip install --quiet "$CRUCIBLE_TIMER_SOURCE"
            # pip takes the runner's own copy for this one if their version numbers agree.
            [ -x "$VENV/bin/crucible-timer" ] ||
              "$VENV/bin/python" -m pip install --quiet --ignore-installed --no-deps "$CRUCIBLE_TIMER_SOURCE"
          )
          # The runner's own torch is reused. Install your project's dependencies here too.
          "$VENV/bin/python" -m pip install --quiet torch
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
      - uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        id: cache
        with:
          path: ${{ env.ENV_DIR }}
          key: crucible:${{ env.MACHINE }}:${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: "crucible:${{ env.MACHINE }}:"
      - name: Measure
        run: |
          # Builds are kept between jobs. Other compilers, or another GPU, would pass for a change in the
          # code, so they start afresh. So does each month, which bounds the size.
          made_with=$(
            date -u +%Y-%m
            for compiler in cc c++ nvcc; do "$compiler" --version 2>/dev/null || true; done
            nvidia-smi --query-gpu=name,driver_version --format=csv 2>/dev/null || true
          )
          if [ "$made_with" != "$(cat "$ENV_DIR/made-with" 2>/dev/null)" ]; then
            rm -rf "./${ENV_DIR:?}"
            mkdir -p "$ENV_DIR"
            echo "$made_with" >"$ENV_DIR/made-with"
          fi
          export TRITON_CACHE_DIR="$PWD/$ENV_DIR/triton" CCACHE_DIR="$PWD/$ENV_DIR/ccache"
          # The last 20 commits, back to the one that added the config, less those already measured.
          # It stops before the job times out, so that what is finished can be saved.
          first=$(git log --first-parent --diff-filter=A --max-count=1 --format=%H -- "$CONFIG")
          git rev-list --first-parent --max-count=20 HEAD --not "$first^@" |
            timeout 3h "$VENV/bin/python" -P -m asv run HASHFILE:- \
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
          "$VENV/bin/python" -P -m asv publish --config "$CONFIG"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        id: site
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        with:
          path: ".asv/html"
          name: crucible-site
          include-hidden-files: true # the site's own folder may be one
          overwrite: true
      - uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        if: ${{ !cancelled() && steps.cache.outcome == 'success' }}
        with:
          path: ${{ env.ENV_DIR }}
          key: ${{ steps.cache.outputs.cache-primary-key }}
