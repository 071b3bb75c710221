"""What the features share: the op library, argument checks, and the ties to TensorFlow."""
