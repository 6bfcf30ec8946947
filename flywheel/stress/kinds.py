"""The kinds of stress case. The command line imports this module alone, so it imports nothing."""

KINDS = ("other_values", "relative_dates", "look_alike", "tool_removed", "detail_withheld", "rare_combination")
