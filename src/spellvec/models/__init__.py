"""The model classes that users query. No module here imports torch."""
