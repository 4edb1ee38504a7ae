"""Benchmarks of the peers that run in environments of their own; see `harness.call_peer`."""
