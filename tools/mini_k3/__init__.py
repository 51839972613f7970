"""The recipe of models/mini-k3: its corpus, tokenizer, training and export."""
