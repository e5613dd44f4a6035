# Fails when a bug that your labs/ folder describes is there on the torch that you name.
# Copy this to .github/workflows/ in your own repository.
name: known bugs
on: [push, pull_request, workflow_dispatch]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    env:
      TORCH: "2.8.0"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # Set this variable to the repository that has torchrepro, as OWNER/NAME.
      - run: pip install "git+https://github.com/$REPOSITORY"
        env:
          REPOSITORY: ${{ vars.TORCHREPRO_REPOSITORY }}
      # Only stacks are cached. Results go to a folder that is new in each run, and no committed or
      # cached report can be in it.
      - uses: actions/cache@v5
        with:
          path: ~/.cache/torchrepro
          key: stacks-${{ env.TORCH }}-${{ hashFiles('labs/*/lab.toml') }}
      - run: torchrepro check --torch "$TORCH" --out "$RUNNER_TEMP/check" --junit "$RUNNER_TEMP/check/junit.xml"
      - name: Show the result
        if: ${{ !cancelled() }}
        run: |
          if ! cat "$RUNNER_TEMP/check/check.md"; then
            echo "The check gave no result. The log of this job says why."
          fi >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: check
          path: ${{ runner.temp }}/check
          if-no-files-found: ignore
