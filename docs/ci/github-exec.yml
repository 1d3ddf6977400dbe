# Runs a project's own GPU tests on a runner with no GPU. Copy to .github/workflows/, and set GOLDENKIT_SOURCE.
name: Kernel tests

on: [push, pull_request]

permissions:
  contents: read

env:
  # The repository that you got goldenkit from, at a tag or commit.
  GOLDENKIT_SOURCE: git+https://example.com/you/goldenkit.git@COMMIT

jobs:
  exec:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install goldenkit, and what the tests need
        run: python -m pip install "goldenkit[sim] @ $GOLDENKIT_SOURCE" torch triton ninja setuptools pytest pytest-xdist
      - name: Keep the simulator and compiled kernels between jobs
        uses: actions/cache@v5
        with:
          path: ~/.cache/goldenkit
          key: goldenkit-${{ github.job }}-${{ github.sha }}
          restore-keys: goldenkit-${{ github.job }}-
      - name: Build the project
        run: goldenkit exec python -m pip install --no-build-isolation -e .
      - name: Run its tests
        run: >
          goldenkit exec --html results/tests.html --markdown "$GITHUB_STEP_SUMMARY"
          pytest tests -n auto
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: tests
          path: results
