# Copy this to .github/workflows/. It expects, in the folder regression/:
#   flywheel.toml    the candidate, as in the file beside this one
#   cases/           from `flywheel set export regression/cases`
#   baseline.jsonl   from `flywheel baseline export regression/baseline.jsonl`
name: Tool-call regression

on:
  pull_request:
  schedule:
    - cron: "0 3 * * *"

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    env:
      FLYWHEEL_HOME: regression
      # The smoke subset for each commit, and the whole set each night.
      SUBSET: ${{ github.event_name == 'pull_request' && '--smoke' || '' }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      # The requirements name Flywheel's server extra, by its git URL or a wheel.
      - run: pip install -r requirements.txt
      - run: flywheel run proposed --set regression/cases $SUBSET
        env:
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
      - run: >-
          flywheel gate proposed --set regression/cases --baseline regression/baseline.jsonl $SUBSET
          --markdown "$GITHUB_STEP_SUMMARY" --junit gate.xml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: gate
          path: gate.xml
