# Measures new commits, keeps the results on a branch of their own and publishes the site.
#
# Set Settings > Pages > Source to "GitHub Actions". The site replaces whatever the repository
# publishes there; to keep that, delete the "pages" job.
name: crucible-history

on:
  push:
    branches: [<< branch | quoted >>]

permissions: {}

concurrency:
  group: crucible-history

defaults:
  run:
    shell: bash

env:
  CRUCIBLE_TIMER_SOURCE: << source | quoted >>
  CONFIG: << config | quoted >>
  RESULTS_DIR: << results_dir | quoted >>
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
          << step("install", 10) >>
          << step("install-dependencies", 10) >>
      - name: Require a GPU
        run: |
          << step("require-gpu", 10) >>
      - name: Restore the results
        id: restore
        run: |
          << step("restore", 10) >>
      - name: Measure
        run: |
          << step("measure", 10) >>
      - name: Save the results
        if: ${{ !cancelled() && steps.restore.outcome == 'success' }}
        run: |
          << step("save", 10) >>
      - name: Build the site
        id: build
        if: ${{ !cancelled() && steps.restore.outcome == 'success' }}
        run: |
          << step("publish", 10) >>
      - uses: actions/upload-pages-artifact@v5
        id: site
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        with:
          path: << html_dir | quoted >>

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
