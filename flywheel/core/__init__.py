"""What every layer shares: messages, outcomes, wording, schemas, the taxonomy, the policy and small helpers."""
