# Code and terminal cases. docs/code.md says how to run them.
- id: fix-prices
  prompt: An order of exactly 50.00 should ship free, but is charged. Fix prices.py.
  repo_context: [prices.py, tests/test_prices.py]
  expected:
    type: code_execution
    sandbox_command: python -m unittest tests/test_prices.py
    timeout_seconds: 30

- id: write-slugs
  prompt: Write slugs.py, whose slug(title) gives the title's words in lower case, joined by hyphens.
  repo_context: [tests/test_slugs.py]
  expected:
    type: code_execution
    sandbox_command: pytest tests/test_slugs.py
    timeout_seconds: 60

- id: count-errors
  prompt: Write count_errors.sh, which prints how many requests in the log that it is given have a status of 500 or more.
  repo_context: [logs/access.txt]
  expected:
    type: code_execution
    sandbox_command: bash tests/count_errors.sh
    timeout_seconds: 30

- id: make-config
  prompt: Create config/app.ini with a section [server] whose port is 8080.
  expected:
    type: terminal_execution
    checks:
      - file_exists: /workspace/config/app.ini
      - file_contains: "[server]"
      - file_contains: "8080"
    timeout_seconds: 30

- id: busiest-path
  prompt: Write the path that is requested most often in logs/access.txt, and nothing else, to busiest.txt.
  repo_context: [logs/access.txt]
  expected:
    type: terminal_execution
    checks:
      - file_exists: busiest.txt
      - file_equals: /cart
    timeout_seconds: 30

- id: archive-log
  prompt: Compress logs/access.txt with gzip into the folder archive, and leave no copy behind.
  repo_context: [logs]
  expected:
    type: terminal_execution
    checks:
      - file_exists: archive/access.txt.gz
      - file_absent: logs/access.txt
    timeout_seconds: 30
