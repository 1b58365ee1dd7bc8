"""MATMUL, softmax and MATMUL as one kernel, which never stores its scores."""
