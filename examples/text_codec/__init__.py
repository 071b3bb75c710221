"""Compresses text with a pretrained language model, made portable by `te.portable`."""
