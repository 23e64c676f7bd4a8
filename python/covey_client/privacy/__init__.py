"""Differential privacy for whole sites. A site clips its update and keeps a ledger, and the server adds the noise."""
