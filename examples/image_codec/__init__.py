"""A learned image codec, from training to a SavedModel that decodes alike on every machine."""
