"""ExecuTorch programs (`.pte`), as far as their VGF delegates go."""
