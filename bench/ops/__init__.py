"""Single operators against PyTorch's."""
