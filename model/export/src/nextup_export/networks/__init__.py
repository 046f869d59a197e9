"""Each family's network for inference, from stock PyTorch parts."""
