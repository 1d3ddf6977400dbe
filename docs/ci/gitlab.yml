# Copy to .gitlab-ci.yml, or include it from there, and set GOLDENKIT_SOURCE.
variables:
  # The repository that you got goldenkit from, at a tag or commit.
  GOLDENKIT_SOURCE: git+https://example.com/you/goldenkit.git@COMMIT
  # GitLab keeps only what lies in the project's folder.
  GOLDENKIT_CACHE: $CI_PROJECT_DIR/.goldenkit-cache

# One pipeline for each push: the merge request's if there is one, else the branch's.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS
      when: never
    - when: always

.goldenkit:
  image: python:3.12 # it has g++ and git
  before_script:
    - python -m pip install "goldenkit[sim] @ $GOLDENKIT_SOURCE"
  cache: # the simulator and compiled kernels
    key: $CI_JOB_NAME_SLUG
    paths: [.goldenkit-cache]
    when: always
  artifacts:
    when: always
    paths: [results]

sim:
  extends: .goldenkit
  script:
    - >
      goldenkit run --all --backend sim --out results/sim --keep failed
      --html results/sim.html --junit results/sim.xml
  artifacts:
    reports:
      junit: results/sim.xml

probe:
  extends: .goldenkit
  script:
    # With no timed search, a commit gets the same verdict on every runner.
    - >
      goldenkit probe --all --skip-tag large --backend sim --seconds 0
      --html results/probe.html --junit results/probe.xml
  artifacts:
    reports:
      junit: results/probe.xml

changes:
  extends: .goldenkit
  rules:
    - if: $CI_MERGE_REQUEST_DIFF_BASE_SHA
  variables:
    GIT_DEPTH: "0"
  script:
    - work=$(mktemp -d)
    - git worktree add --detach "$work/base" "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
    # Failures are for diff to report, and the base may have no cases yet.
    - (cd "$work/base" && goldenkit run --all --backend sim --out ../before) || true
    - goldenkit run --all --backend sim --out "$work/after" || true
    # This label passes goldens that moved and rules that got looser.
    - case ",$CI_MERGE_REQUEST_LABELS," in *,accept-goldens,*) accept=--accept ;; esac
    - |
      if [ -d "$work/before" ]; then
        goldenkit diff "$work/before" "$work/after" --allow-missing $accept \
          --html results/changes.html --markdown results/changes.md --junit results/changes.xml
      fi
  artifacts:
    expose_as: Changes to goldens and outputs # a link on the merge request
    paths: [results/changes.md, results/changes.html]
    reports:
      junit: results/changes.xml

# Set the CI/CD variable GPU_RUNNER to the tag of your GPU runners.
gpu:
  extends: .goldenkit
  rules:
    - if: $GPU_RUNNER
  tags: [$GPU_RUNNER]
  parallel: 2
  before_script:
    # Take cuda12 for a driver older than 580, or a GPU older than sm_75.
    - python -m pip install "goldenkit[cuda13] @ $GOLDENKIT_SOURCE"
  script:
    - goldenkit run --all --backend cuda --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --out results/gpu --keep failed

gpu-report:
  extends: .goldenkit
  needs: [gpu]
  rules:
    - if: $GPU_RUNNER
      when: always
  script:
    - >
      goldenkit report results/gpu/report-*-of-*.json --allow-missing
      --html results/gpu.html --junit results/gpu.xml
  artifacts:
    reports:
      junit: results/gpu.xml
