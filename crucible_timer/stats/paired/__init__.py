"""The plans and verdicts for sides that are measured together."""
