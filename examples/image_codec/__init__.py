"""A hyperprior image codec, from training to a SavedModel that decodes on every machine."""
