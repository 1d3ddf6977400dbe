# Copy to .github/workflows/kernels.yml, and set GOLDENKIT_SOURCE.
name: Kernels

on:
  push:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]

permissions:
  contents: read

env:
  # The repository that you got goldenkit from, at a tag or commit.
  GOLDENKIT_SOURCE: git+https://example.com/you/goldenkit.git@COMMIT

jobs:
  sim:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install goldenkit
        run: python -m pip install "goldenkit[sim] @ $GOLDENKIT_SOURCE"
      - name: Keep the simulator and compiled kernels between jobs
        uses: actions/cache@v5
        with:
          path: ~/.cache/goldenkit
          key: goldenkit-${{ github.job }}-${{ github.sha }}
          restore-keys: goldenkit-${{ github.job }}-
      - name: Run every case
        run: >
          goldenkit run --all --backend sim --out results/sim --keep failed
          --html results/sim.html --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: sim
          path: results

  changes:
    if: ${{ github.event_name == 'pull_request' }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 2 # a pull request is checked out as a merge, whose first parent is the base branch
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install goldenkit
        run: python -m pip install "goldenkit[sim] @ $GOLDENKIT_SOURCE"
      - name: Keep the simulator and compiled kernels between jobs
        uses: actions/cache@v5
        with:
          path: ~/.cache/goldenkit
          key: goldenkit-${{ github.job }}-${{ github.sha }}
          restore-keys: goldenkit-${{ github.job }}-
      - name: Compare outputs, goldens and rules with the base branch
        env:
          # This label passes goldens that moved and rules that got looser.
          ACCEPT: ${{ contains(github.event.pull_request.labels.*.name, 'accept-goldens') && '--accept' || '' }}
        run: |
          git worktree add --detach "$RUNNER_TEMP/base" HEAD^1
          # Failures are for diff to report, and the base may have no cases yet.
          (cd "$RUNNER_TEMP/base" && goldenkit run --all --backend sim --out ../before) || true
          goldenkit run --all --backend sim --out "$RUNNER_TEMP/after" || true
          if [ -d "$RUNNER_TEMP/before" ]; then
            goldenkit diff "$RUNNER_TEMP/before" "$RUNNER_TEMP/after" --allow-missing ${ACCEPT:+"$ACCEPT"} \
              --html results/changes.html --markdown results/changes.md
          fi
      - name: Put the summary on the pull request
        if: ${{ !cancelled() && hashFiles('results/changes.md') != '' }}
        continue-on-error: true # the token of a fork cannot comment
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          cat results/changes.md >> "$GITHUB_STEP_SUMMARY"
          gh pr comment "$NUMBER" --body-file results/changes.md --edit-last --create-if-none
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: changes
          path: results

  probe:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install goldenkit
        run: python -m pip install "goldenkit[sim] @ $GOLDENKIT_SOURCE"
      - name: Keep the simulator and compiled kernels between jobs
        uses: actions/cache@v5
        with:
          path: ~/.cache/goldenkit
          key: goldenkit-${{ github.job }}-${{ github.sha }}
          restore-keys: goldenkit-${{ github.job }}-
      - name: Try other sizes and values
        # With no timed search, a commit gets the same verdict on every runner.
        run: >
          goldenkit probe --all --skip-tag large --backend sim --seconds 0
          --html results/probe.html --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: probe
          path: results

  gpu:
    # Set the repository variable GPU_RUNNER to the label of your GPU runners.
    if: ${{ vars.GPU_RUNNER != '' && github.event_name == 'push' }}
    runs-on: ${{ vars.GPU_RUNNER }}
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    env:
      SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install goldenkit
        # Take cuda12 for a driver older than 580, or a GPU older than sm_75.
        run: python -m pip install "goldenkit[cuda13] @ $GOLDENKIT_SOURCE"
      - name: Keep the simulator and compiled kernels between jobs
        uses: actions/cache@v5
        with:
          path: ~/.cache/goldenkit
          key: goldenkit-${{ github.job }}-${{ matrix.shard }}-${{ github.sha }}
          restore-keys: goldenkit-${{ github.job }}-
      - name: Run this shard's cases
        run: goldenkit run --all --backend cuda --shard "$SHARD" --out results/gpu --keep failed
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: results

  gpu-report:
    needs: gpu
    if: ${{ !cancelled() && needs.gpu.result != 'skipped' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install goldenkit
        run: python -m pip install "$GOLDENKIT_SOURCE"
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          merge-multiple: true
          path: results
      - name: Merge the shards
        run: >
          goldenkit report results/gpu/report-*-of-*.json --allow-missing
          --html results/gpu.html --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: gpu
          path: results
