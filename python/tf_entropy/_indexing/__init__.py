"""`te.at`, and the subscripts that it shares with `CompressedTensor`."""
