"""The default classifier: a linear model on a text's embedding, words and character n-grams."""
