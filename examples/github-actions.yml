# Runs a lab on an ordinary runner, which has Docker and no GPU.
# Copy this to .github/workflows/ in a checkout of torchrepro.
name: lab
on: [push, workflow_dispatch]

jobs:
  lstm-o1:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/torchrepro
          key: stacks-${{ hashFiles('docker/locks/*', 'labs/lstm-o1/lab.toml') }}
      - run: scripts/nox -s lab-lstm-o1
      - if: always()
        run: cat reports/lstm-o1.md >> "$GITHUB_STEP_SUMMARY"
