"""Imports PyTorch Geometric under a PyTorch that is newer than it."""


def make_pyg_importable() -> None:
    """Call this before importing `torch_geometric`.

    PyG 2.8 passes two small classes through `torch.jit.script` as it is imported, and PyTorch
    2.16 no longer has that function. The classes work as they are, so for the length of the import
    it is supplied as a function that returns its argument.
    """
    import torch

    if hasattr(torch.jit, "script"):
        return
    vars(torch.jit)["script"] = lambda unscripted: unscripted
    try:
        import torch_geometric  # noqa: F401
    finally:
        del vars(torch.jit)["script"]
