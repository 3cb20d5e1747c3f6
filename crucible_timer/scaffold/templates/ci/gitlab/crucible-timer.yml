# Measures each merge request and comments on it; measures new commits, keeps the results on a
# branch of their own and publishes the site.
#
# Under Settings > CI/CD:
# - add a masked variable GITLAB_TOKEN, with the environment scope "crucible-comment": a project
#   access token with the Reporter role and the api scope;
# - under "Job token permissions", allow Git push requests to the repository.
#
# WARNING: crucible-check runs a merge request's code on your own runner. A fork's pipeline that you
# start in this project can change this file and read the project's unprotected variables. Read the
# change first, and use a runner that is wiped after each job and holds no secrets.
#
# The site replaces whatever the project publishes on Pages; to keep that, delete crucible-pages.

.crucible:
  image: python:3.12 # for the GPU jobs, an image that has your torch saves downloading it
  variables:
    CRUCIBLE_TIMER_SOURCE: << source | quoted >>
    CONFIG: << config | quoted >>
    RESULTS_DIR: << results_dir | quoted >>
    RESULTS_BRANCH: crucible-results
    MACHINE: ci-gpu # names the history and the comment, so keep it when the runner's host changes
    VERDICTS: crucible-verdicts.json
  before_script:
    - VENV="$PWD.venv"
  needs: []

.crucible-gpu:
  extends: .crucible
  tags: [gpu] # the tag of your GPU runner
  variables:
    GIT_DEPTH: "0"

crucible-check:
  extends: .crucible-gpu
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  interruptible: true
  script:
    - |
      << step("install", 6) >>
      << step("install-dependencies", 6) >>
    - |
      # The first of each pair is set where the checkout is a trial merge.
      target=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
      head=${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}
      << step("check", 6) >>
  artifacts:
    when: always
    paths: [$VERDICTS]
    expire_in: 1 week

crucible-comment:
  extends: .crucible
  rules:
    # A pipeline that runs in a fork has no token.
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
      when: always
  needs: [crucible-check]
  resource_group: crucible-comment-$CI_MERGE_REQUEST_IID
  environment:
    name: crucible-comment
    action: access
  variables:
    GIT_STRATEGY: empty
  script:
    - |
      << step("install", 6) >>
    - |
      "$VENV/bin/crucible-timer" comment "$VERDICTS" --key "$MACHINE"

crucible-history:
  extends: .crucible-gpu
  rules: &crucible-main-branch
    - if: << ("$CI_COMMIT_BRANCH == " ~ (branch | quoted)) | quoted >>
      when: always
  resource_group: crucible-history
  timeout: 4h
  script:
    - |
      << step("install", 6) >>
      << step("install-dependencies", 6) >>
    - |
      << step("require-gpu", 6) >>
    - |
      git checkout --quiet -B "$CI_COMMIT_BRANCH" # asv looks the branch up by name
      << step("restore", 6) >>
    - |
      # A failed benchmark fails the job, but only after the other results are safe.
      status=0
      << step("measure", 6) >> ||
        status=$?
    - |
      << step("save", 6) >>
    - |
      << step("publish", 6) >>
    - exit "$status"
  artifacts:
    when: always
    paths: [<< html_dir | quoted >>]
    expire_in: 1 week

crucible-pages:
  extends: .crucible
  rules: *crucible-main-branch
  needs: [crucible-history]
  variables:
    GIT_STRATEGY: empty
    SITE: << html_dir | quoted >>
  script:
    - test -f "$SITE/index.html"
  pages:
    publish: << html_dir | quoted >>
  artifacts:
    paths: [<< html_dir | quoted >>]
