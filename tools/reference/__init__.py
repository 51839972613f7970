"""A plain float64 Kimi K3, and random checkpoints of any dimensions with its outputs on them."""
