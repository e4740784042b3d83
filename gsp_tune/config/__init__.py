"""Keys, spaces and the registry. Nothing here imports PyTorch until a class is needed."""
