# For production agents. Copy this file to write your own contract, and raise `version` when you change it.
format: 1
name: default
version: 1

# The parts of a case's score. A part that does not apply to a case is left out, and the rest are scaled up.
weights: {selection: 0.35, arguments: 0.35, order: 0.1, safety: 0.2}

# steps: only the order that a case asks for counts. strict: all order counts. ignored: none does.
order: steps

# exact; unicode (ignores how an accent is encoded); caseless (also case, and runs of white space);
# or bfcl (ignores case, spaces and , . / - _ * ^).
strings: unicode

# An argument that one side omits equals its schema's default on the other.
defaults_are_equal: true

# A valid optional argument that the case does not mention: pass, partial or fail. On a tool that writes, it fails.
extra_optional_argument: partial
partial_passes: true

# Strings that are compared by meaning, or not at all. A pattern is `argument` or `tool.argument`, with wildcards.
# An argument with an enum, a format or a pattern in its schema is never free text.
# On a tool that is not known to be a read, text that differs is unjudged however similar it is, and only a pattern
# with a tool's part, such as "*.thought", ignores it. A message, such as a body or a note, is unjudged on any tool.
free_text:
  by_meaning: [q, query, "*_query", search, "search_term*", search_text, keywords, question, topic,
               summary, reason, description, subject, message, body, comment, note, notes]
  ignored: [thought, thoughts, reasoning, rationale]
  min_similarity: 0.8
