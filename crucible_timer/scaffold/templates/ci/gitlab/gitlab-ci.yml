include:
  - local: .gitlab/crucible-timer.yml

# Jobs that you add run in these pipelines too.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_TAG
    - if: << ("$CI_COMMIT_BRANCH == " ~ (branch | quoted)) | quoted >>

# While there are no other jobs, these must make the pipeline by themselves.
.crucible:
  stage: test
