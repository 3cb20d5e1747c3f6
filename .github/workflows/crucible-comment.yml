# Posts crucible-check's verdicts on the pull request. It starts working once it is on the default
# branch.
#
# This job's token can write even for a fork's pull request. Never check out or run the pull
# request's code here: the downloaded file is read as data, and that is all.
name: crucible-comment

on:
  workflow_run:
    workflows: [crucible-check]
    types: [completed]

permissions: {}

concurrency:
  group: crucible-comment-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}

defaults:
  run:
    shell: bash

env:
  CRUCIBLE_TIMER_SOURCE: ".[suite]"

jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      contains(fromJSON('["success", "failure"]'), github.event.workflow_run.conclusion)
    strategy:
      fail-fast: false
      matrix:
        machine: [ci-gpu] # those of crucible-check.yml; each keeps its own comment
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      actions: read
      contents: read
      pull-requests: write
    env:
      MACHINE: ${{ matrix.machine }}
      VENV: ${{ github.workspace }}.venv
    steps:
      - name: Check out the default branch
        uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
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
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: crucible-${{ matrix.machine }}
          path: ${{ runner.temp }}/untrusted
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - name: Comment
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          "$VENV/bin/crucible-timer" comment "$RUNNER_TEMP/untrusted/verdicts.json" --key "$MACHINE"
