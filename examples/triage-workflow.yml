# Triages each issue that is given the label "needs-repro", and shows the comment on the run's page.
# Copy this to .github/workflows/ in your own repository. It posts nothing.
name: triage
on:
  issues:
    types: [labeled]

permissions:
  contents: read
  issues: read

concurrency:
  group: triage-${{ github.event.issue.number }}-${{ github.event.label.name }}
  cancel-in-progress: true

jobs:
  triage:
    if: github.event.label.name == 'needs-repro'
    runs-on: ubuntu-latest
    timeout-minutes: 150
    env:
      # A runner's disk holds only a few releases at a time.
      TORCHREPRO_CACHE_LIMIT: 12GB
    steps:
      - uses: actions/checkout@v5
        with:
          # Set this variable to the repository that has torchrepro, as OWNER/NAME.
          repository: ${{ vars.TORCHREPRO_REPOSITORY }}
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install .
      # The issue is a stranger's text. Only its URL comes here, and in a variable: torchrepro
      # fetches the text itself, and runs its code in a container with no network and no token.
      - name: Triage
        env:
          ISSUE_URL: ${{ github.event.issue.html_url }}
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          # The log would take a line of the report's for a command to the runner.
          pause=$(openssl rand -hex 16)
          echo "::stop-commands::$pause"
          torchrepro triage "$ISSUE_URL" --out "$RUNNER_TEMP/triage" --json > result.json || true
          echo "::$pause::"
          # A run without a verdict is an answer, and so is what to ask of a report without usable
          # code. A refused token, a broken engine or an internal error is not.
          jq -es '.[0] | (.report != null and .doubt != "not_run")
            or (.error // "" | contains("Ask its author"))' result.json
      - name: Show the comment
        if: ${{ !cancelled() }}
        run: |
          if ! cat "$RUNNER_TEMP"/triage/*-triage.md; then
            echo "No comment was written. The log of this job says why."
          fi >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: triage
          path: ${{ runner.temp }}/triage
          if-no-files-found: ignore
