"""ELMo (Peters et al. 2018): a bidirectional LSTM language model, here over BiCharaConv."""
