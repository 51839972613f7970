"""A Hugging Face hub on loopback, which misbehaves on request."""
