"""GPT (Radford et al. 2018), BERT (Devlin et al. 2018), and published checkpoints."""
