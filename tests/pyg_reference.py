"""The same encoders made of PyG's own layers: the outside reference."""

from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.nn import MLP, GATConv, GCNConv, GINConv, SAGEConv, TransformerConv

from gsp_tune.data.graph import Graph, adjacency_of, compact

LAYERS = {"gcn": GCNConv, "gat": GATConv, "sage": SAGEConv, "transformer": TransformerConv}
LAYERS["gin"] = lambda inputs, outputs: GINConv(MLP([inputs, outputs, outputs], norm=None))


class PygEncoder(torch.nn.Module):
    def __init__(self, backbone, widths, activation=F.leaky_relu):
        super().__init__()
        self.activation = activation
        self.convs = torch.nn.ModuleList(LAYERS[backbone](*pair) for pair in pairwise(widths))
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):  # They start at zero, which would hide a mistake.
                torch.nn.init.normal_(parameter, std=0.3)

    def forward(self, x, edge_index):
        for conv in self.convs[:-1]:
            x = self.activation(conv(x, edge_index))
        return self.convs[-1](x, edge_index)


def awkward_graph(seed, n=40, width=7, density=0.3):
    """With isolated nodes, self-loops, duplicate edges and loops, and mostly one-way edges."""
    rng = np.random.default_rng(seed)
    edges = rng.integers(3, n, size=(2, 2 * n))
    edges = np.hstack([edges, edges[:, :8], edges[::-1, 8:16], [[2, 5, 5], [2, 5, 5]]])
    x = (rng.normal(size=(n, width)) * (rng.random((n, width)) < density)).astype(np.float32)
    return Graph(compact(x), adjacency_of(*edges, n)), torch.tensor(x), torch.tensor(edges)
