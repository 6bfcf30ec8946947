# The same calls in the same order with the same JSON values. Only 1 and 1.0, and the order of keys, may differ.
format: 1
name: exact
version: 1
weights: {selection: 0.35, arguments: 0.35, order: 0.1, safety: 0.2}
order: strict
strings: exact
defaults_are_equal: false
extra_optional_argument: fail
