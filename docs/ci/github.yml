# Copy to .github/workflows/kernels.yml, and set GOLDENKIT_SOURCE.
name: Kernels

on: [push, pull_request]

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
        with:
          fetch-depth: 2 # a pull request is checked out as a merge, whose first parent is the base branch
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
      - name: Compare with the base branch
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        run: |
          git worktree add --detach "$RUNNER_TEMP/base" HEAD^1
          # The base may have failures of its own, or no cases yet.
          (cd "$RUNNER_TEMP/base" && goldenkit run --all --backend sim --out ../base-results --keep failed) || true
          if [ -d "$RUNNER_TEMP/base-results" ]; then
            goldenkit diff "$RUNNER_TEMP/base-results" results/sim --allow-missing \
              --html results/changes.html --markdown "$GITHUB_STEP_SUMMARY"
          fi
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: sim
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
