# Measures new commits, keeps the results on a branch of their own and builds the site.
#
<% if pages %>
# WARNING: the site holds your benchmarks' source and your commits' subjects, and Pages may be
# public even where the repository is private. It replaces whatever is published there.
# Set Settings > Pages > Source to "GitHub Actions".
<% else %>
# The site is the run's artifact "crucible-site", for those who can read the repository.
<% endif %>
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
  ENV_DIR: << env_dir | quoted >>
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
<% if pages %>
    outputs:
      site: ${{ steps.site.outcome == 'success' && format('site-{0}', github.run_attempt) || '' }}
<% endif %>
    steps:
      - uses: << action("checkout") >>
        with:
          fetch-depth: 0
      - name: Install
        env:
          CRUCIBLE_TIMER_TOKEN: ${{ secrets.CRUCIBLE_TIMER_TOKEN }} # only if the source is private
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
      - uses: << action("cache/restore") >>
        id: cache
        with:
          path: ${{ env.ENV_DIR }}
          key: crucible:${{ env.MACHINE }}:${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: "crucible:${{ env.MACHINE }}:"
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
      - uses: << action("upload-pages-artifact" if pages else "upload-artifact") >>
        id: site
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        with:
          path: << html_dir | quoted >>
<% if pages %>
          name: site-${{ github.run_attempt }} # Pages refuses a name that a re-run has used twice
<% else %>
          name: crucible-site
          include-hidden-files: true # the site's own folder may be one
          overwrite: true
<% endif %>
      - uses: << action("cache/save") >>
        if: ${{ !cancelled() && steps.cache.outcome == 'success' }}
        with:
          path: ${{ env.ENV_DIR }}
          key: ${{ steps.cache.outputs.cache-primary-key }}
<% if pages %>

  pages:
    needs: measure
    if: ${{ !cancelled() && needs.measure.outputs.site != '' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: << action("deploy-pages") >>
        id: deploy
        with:
          artifact_name: ${{ needs.measure.outputs.site }}
<% endif %>
