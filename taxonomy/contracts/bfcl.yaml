# The verdicts of the Berkeley Function Calling Leaderboard's AST checker, for figures that compare with its tables.
format: 1
name: bfcl
version: 1
weights: {selection: 0.5, arguments: 0.5, order: 0, safety: 0}
order: ignored
strings: bfcl
defaults_are_equal: false
extra_optional_argument: fail

# The checker's own habits:
# - output that cannot be parsed counts as making no call;
# - an empty string or list stands for an omitted optional argument;
# - the schema's required and declared parameters hold even where the answer disagrees;
# - 5.0 is not an integer, and 5 is not an item of a list of floats.
bfcl_rules: true
