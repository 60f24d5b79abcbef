"""Times fusekit beside its Python-only peers on one GPU, all by one method. See docs/peers.md."""

OPS = ("k_update", "cumsum", "rms_norm", "add_rms_norm", "linear", "matmul")
