# Small, noisy batches first, then larger ones.
steps: "0:16 4K:32 12K:64"
