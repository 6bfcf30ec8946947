"""Programs that run in the sandbox while work is judged. They need only Python 3.10 and each other.

The sandbox then has two sides, which share the writable folders and the loopback. The tests' side forms the verdict
and runs none of the candidate's code. The work's side runs that code, and cannot see the tests or their processes.
"""
