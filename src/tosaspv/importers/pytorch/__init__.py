"""PyTorch modules, from the programs that `torch.export` makes of them, and without any file."""
