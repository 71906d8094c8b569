"""Distillation: train a character encoder or a text network on the vectors of teacher models."""
