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
  CRUCIBLE_TIMER_SOURCE: << source | quoted >>
  CONFIG: << config | quoted >>
  ENV_DIR: << env_dir | quoted >>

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
      - uses: << action("checkout") >>
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install
        env:
          CRUCIBLE_TIMER_TOKEN: ${{ secrets.CRUCIBLE_TIMER_TOKEN }} # only if the source is private
        run: |
          << step("install", 10) >>
          << step("install-dependencies", 10) >>
      - uses: << action("cache/restore") >>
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
          << step("check", 10) >>
      - name: Summarize
        if: ${{ !cancelled() }}
        run: |
          if [ -f "$RUNNER_TEMP/verdicts.json" ]; then
            "$VENV/bin/crucible-timer" comment "$RUNNER_TEMP/verdicts.json" --dry-run
          fi
      - uses: << action("upload-artifact") >>
        if: ${{ !cancelled() }}
        with:
          name: crucible-${{ matrix.machine }}
          path: ${{ runner.temp }}/verdicts.json
          overwrite: true
          retention-days: 7
      - uses: << action("cache/save") >>
        if: ${{ !cancelled() && steps.cache.outcome == 'success' }}
        with:
          path: ${{ env.ENV_DIR }}
          key: ${{ steps.cache.outputs.cache-primary-key }}
