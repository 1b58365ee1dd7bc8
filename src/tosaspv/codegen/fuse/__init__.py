"""Which steps share a kernel, and where each kernel leaves its result."""
