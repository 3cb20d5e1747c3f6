# Measures each pull request against the commit that it branched from.
#
# WARNING: this runs a pull request's code, a fork's too, on your own runner, and a fork can change
# this file. In a public repository, require approval for all external contributors (Settings >
# Actions > General), and use a runner that is wiped after each job and holds no secrets.
name: crucible-check

on: pull_request

permissions:
  contents: read

concurrency:
  group: crucible-check-${{ github.event.pull_request.number }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  CRUCIBLE_TIMER_SOURCE: ".[suite]"
  CONFIG: "asv.conf.json"
  ENV_DIR: ".asv/env"

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        include: # one entry for each kind of GPU; list the same machines in crucible-comment.yml
          - machine: ci-gpu
            runner: self-hosted # the label of your GPU runner
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      MACHINE: ${{ matrix.machine }}
      VENV: ${{ github.workspace }}.venv
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          fetch-depth: 0
          persist-credentials: false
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
      - uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        id: cache
        with:
          path: ${{ env.ENV_DIR }}
          key: crucible:${{ env.MACHINE }}:${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: "crucible:${{ env.MACHINE }}:"
      - name: Check
        env:
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
          VERDICTS: ${{ runner.temp }}/verdicts.json
        run: |
          # The checkout is a trial merge of the pull request into its target, the first parent.
          target=HEAD^1 head=$HEAD_SHA
          if [ "$(git rev-parse --is-shallow-repository)" = true ]; then
            git fetch --quiet --unshallow origin "$(git rev-parse HEAD)"
          fi
          base=$(git merge-base "$target" "$head")
          git checkout --quiet --detach "$head"
          if [ ! -f "$CONFIG" ]; then
            echo "This branch is older than $CONFIG; merge the target branch into it." >&2
            exit 2
          fi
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
          "$VENV/bin/crucible-timer" check "$base" "$head" \
            --config "$CONFIG" --machine "$MACHINE" --require-gpu --json "$VERDICTS"
      - name: Summarize
        if: ${{ !cancelled() }}
        run: |
          if [ -f "$RUNNER_TEMP/verdicts.json" ]; then
            "$VENV/bin/crucible-timer" comment "$RUNNER_TEMP/verdicts.json" --dry-run
          fi
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() }}
        with:
          name: crucible-${{ matrix.machine }}
          path: ${{ runner.temp }}/verdicts.json
          overwrite: true
          retention-days: 7
      - uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        if: ${{ !cancelled() && steps.cache.outcome == 'success' }}
        with:
          path: ${{ env.ENV_DIR }}
          key: ${{ steps.cache.outputs.cache-primary-key }}
