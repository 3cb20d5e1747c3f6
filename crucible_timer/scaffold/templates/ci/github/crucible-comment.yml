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
  CRUCIBLE_TIMER_SOURCE: << source | quoted >>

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
<% if source.startswith(".") %>
      contents: read
<% endif %>
      pull-requests: write
    env:
      MACHINE: ${{ matrix.machine }}
      VENV: ${{ github.workspace }}.venv
    steps:
<% if source.startswith(".") %>
      - name: Check out the default branch
        uses: << action("checkout") >>
        with:
          persist-credentials: false
<% endif %>
      - name: Install
        env:
          CRUCIBLE_TIMER_TOKEN: ${{ secrets.CRUCIBLE_TIMER_TOKEN }} # only if the source is private
        run: |
          << step("install", 10) >>
      - uses: << action("download-artifact") >>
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
