"""What the benchmarks share. The timing loop is `infini._timing`, as for `infini bench`."""
