"""`fill` and `vote`, as a user runs them, against a loopback provider with simulated judges."""
