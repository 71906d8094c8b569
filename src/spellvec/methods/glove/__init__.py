"""GloVe (Pennington, Socher and Manning 2014)."""
