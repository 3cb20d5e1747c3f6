# Measures each merge request and comments on it; measures new commits, keeps the results on a
# branch of their own and builds the site.
#
# These jobs join the pipelines that your own jobs make, of branches or of merge requests. GitLab
# makes no pipeline of the stage .post alone, so none can turn green without your tests.
#
# Under Settings > CI/CD:
# - add a masked variable GITLAB_TOKEN, with the environment scope "crucible-comment": a project
#   access token with the Reporter role and the api scope. Clear "Protect variable", or the
#   pipelines of unprotected branches and their merge requests do not get it;
# - under "Job token permissions", allow Git push requests to the repository.
#
# WARNING: crucible-check runs a merge request's code on your own runner. A fork's pipeline that you
# start in this project can change this file and read the project's unprotected variables. Read the
# change first, and use a runner that is wiped after each job and holds no secrets.
#
<% if pages %>
# WARNING: the site holds your benchmarks' source and your commits' subjects, and Pages may be
# public even where the project is private. It replaces whatever is published there.
<% else %>
# The site is the artifact of crucible-history.
<% endif %>

.crucible:
  stage: .post # every pipeline has it; with `needs`, the jobs wait for no other stage
  image: python:3.12 # for the GPU jobs, an image that has your torch saves downloading it
  variables:
    CRUCIBLE_TIMER_SOURCE: << source | quoted >>
    CONFIG: << config | quoted >>
    ENV_DIR: << env_dir | quoted >>
    MAIN_BRANCH: << branch | quoted >>
    RESULTS_DIR: << results_dir | quoted >>
    RESULTS_BRANCH: crucible-results
    MACHINE: ci-gpu # names the history and the comment, so keep it when the runner's host changes
    VERDICTS: crucible-verdicts.json
  before_script:
    - VENV="$PWD.venv"
  needs: []
  cache: []

.crucible-gpu:
  extends: .crucible
  tags: [gpu] # the tag of your GPU runner
  variables:
    GIT_DEPTH: "0"
  cache:
    key: crucible-$MACHINE
    paths: [<< env_dir | quoted >>]
    when: always

crucible-check:
  extends: .crucible-gpu
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    # Also before the merge request is opened, since that starts no new branch pipeline.
    - if: << ("$CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH != " ~ (branch | quoted)) | quoted >>
  interruptible: true
  script:
    - |
      << step("install", 6) >>
      << step("install-dependencies", 6) >>
    - |
      # The first of each pair is set where the checkout is a trial merge.
      target=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
      head=${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}
      if [ -z "$target" ]; then
        git fetch --quiet origin "refs/heads/$MAIN_BRANCH"
        target=$(git rev-parse FETCH_HEAD)
      fi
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
    - if: << ("$CI_OPEN_MERGE_REQUESTS && $CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH != " ~ (branch | quoted)) | quoted >>
      when: always
  needs: [crucible-check]
  resource_group: crucible-comment-$CI_COMMIT_REF_SLUG
  environment:
    name: crucible-comment
    action: access
  variables:
    GIT_STRATEGY: empty
  script:
    - |
      << step("install", 6) >>
    - |
      # A branch pipeline lists its merge requests as PROJECT!NUMBER, other projects' too.
      ours=$(echo "$CI_OPEN_MERGE_REQUESTS" | tr , '\n' | sed -n "s|^$CI_PROJECT_PATH"'!||p')
      for number in ${CI_MERGE_REQUEST_IID:-$ours}; do
        "$VENV/bin/crucible-timer" comment "$VERDICTS" --key "$MACHINE" --pr "$number"
      done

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
<% if pages %>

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
<% endif %>
