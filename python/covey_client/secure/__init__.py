"""The client's half of secure aggregation, as docs/protocol.md describes it."""
