"""The training code that word2vec, fastText and GloVe share."""
