"""Asking judges: prompts, verdicts, providers, quotas and the ledger."""
