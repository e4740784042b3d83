"""Constant, mostly sparse matrices that multiply tensors under autograd."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from gsp_tune.data.graph import Features, dense

# A sparse multiply-add costs about two dense ones.
SPARSE_COST = 2

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)", UserWarning)


def cost(matrix: Features) -> int:
    """Dense multiply-adds for each column of the other factor, in the cheaper layout."""
    entries = matrix.shape[0] * matrix.shape[1]
    return entries if isinstance(matrix, np.ndarray) else min(entries, SPARSE_COST * matrix.nnz)


class Rows(NamedTuple):
    """Compressed sparse rows."""

    pointers: Tensor
    columns: Tensor
    values: Tensor

    def times(self, x: Tensor, values: Tensor | None = None) -> Tensor:
        """rows × width from columns × width, without gradients."""
        # On CPU this kernel is three to four times as fast as torch.sparse.mm.
        weights = self.values if values is None else values.detach().contiguous()
        return F.embedding_bag(
            self.columns,
            x.detach().contiguous(),
            self.pointers,
            mode="sum",
            per_sample_weights=weights,
            include_last_offset=True,
        )

    def sampled(self, left: Tensor, right: Tensor) -> Tensor:
        """The entries of left · rightᵀ that lie where these do, without gradients."""
        pattern = torch.sparse_csr_tensor(*self, (len(left), len(right)), check_invariants=False)
        left, right = left.detach().contiguous(), right.detach()
        return torch.sparse.sampled_addmm(pattern, left, right.T, beta=0).values().clone()

    def repeated(self, copies: int, n_columns: int) -> "Rows":
        """That many copies along the diagonal."""
        ends = _shifted(self.pointers[1:], copies, len(self.columns))
        columns = _shifted(self.columns, copies, n_columns)
        return Rows(torch.cat([self.pointers[:1], ends]), columns, self.values.repeat(copies))


class Matrix:
    """One matrix, or a stack of them that are zero-padded to one shape.

    `matrix @ x` takes x as columns × width. A stack also takes it as stack × columns × width, and
    its result has that leading axis. The stack holds all `parts` once for each of its `copies`.
    """

    def __init__(self, parts: Sequence[Features], device: torch.device, copies: int = 1) -> None:
        self.device, self.copies = device, copies
        self.stack = (copies * len(parts),) if copies * len(parts) > 1 else ()
        self._once = Matrix(parts, device) if copies > 1 else None
        self.shape = (max(p.shape[0] for p in parts), max(p.shape[1] for p in parts))
        self.parts: Sequence[Any] = parts
        self._is_dense = sum(map(cost, parts)) == sum(p.shape[0] * p.shape[1] for p in parts)

    def __matmul__(self, x: Tensor) -> Tensor:
        if self._once and x.dim() == 2:  # The same for every copy.
            return (self._once @ x).expand(self.copies, len(self.parts), -1, -1).flatten(0, 1)
        if not self._is_dense:
            return self.reweighted(None, x)
        if self._once is None:
            return self._dense @ x
        # The copies side by side: broadcasting would repeat the matrix in memory.
        parts, x = self._once._dense.view(-1, *self.shape), x.unflatten(0, (self.copies, -1))
        return torch.einsum("src,tscw->tsrw", parts, x).flatten(0, 1)

    def rows_times(self, start: int, stop: int, x: Tensor) -> Tensor:
        """Those rows of the product, without gradients. Not for a stack."""
        pointers, columns, values = self.rows
        pointers = pointers[start : stop + 1]
        entries = slice(int(pointers[0]), int(pointers[-1]))
        return Rows(pointers - pointers[0], columns[entries], values[entries]).times(x)

    def reweighted(self, values: Tensor | None, x: Tensor) -> Tensor:
        """The product with the stored entries replaced by `values`, which may need gradients."""
        if not self.stack:
            return _Product.apply(x, values, self)
        flat = x.expand(*self.stack, -1, -1).flatten(0, 1)
        return _Product.apply(flat, values, self).unflatten(0, (*self.stack, -1))

    def sampled(self, left: Tensor, right: Tensor) -> Tensor:
        """For each stored entry (i, j), row i of `left` times row j of `right`."""
        flat = (x.expand(*self.stack, -1, -1).flatten(0, -2) for x in (left, right))
        return _Sampled.apply(*flat, self)

    @cached_property
    def row_sums(self) -> Tensor:
        """rows × 1."""
        return self @ torch.ones(self.shape[1], 1, device=self.device)

    @cached_property
    def rows(self) -> Rows:
        """The entries, with a stack laid out along the diagonal."""
        if self._once:
            return self._once.rows.repeated(self.copies, len(self.parts) * self.shape[1])
        return self._on_device(self._diagonal, self._diagonal.data)

    @cached_property
    def entry_rows(self) -> Tensor:
        """The row of each stored entry."""
        if self._once:
            return _shifted(self._once.entry_rows, self.copies, len(self.parts) * self.shape[0])
        lengths = np.diff(self._diagonal.indptr)
        return torch.tensor(np.repeat(np.arange(len(lengths)), lengths), device=self.device)

    @cached_property
    def transposed(self) -> tuple[Rows, Tensor]:
        """Kept, so that the backward pass is one more product. Also each entry's old position."""
        if self._once:
            rows, old = self._once.transposed
            rows = rows.repeated(self.copies, len(self.parts) * self.shape[0])
            return rows, _shifted(old, self.copies, len(old))
        matrix = self._diagonal
        positions = (np.arange(matrix.nnz), matrix.indices, matrix.indptr)
        turned = sp.csr_array(positions, shape=matrix.shape).T.tocsr()
        rows = self._on_device(turned, matrix.data[turned.data])
        return rows, torch.tensor(turned.data, device=self.device)

    @cached_property
    def _diagonal(self) -> sp.csr_array:
        parts = [sp.csr_array(part) for part in self.parts]
        if not self.stack:
            return parts[0]
        return sp.block_diag([padded(part, *self.shape) for part in parts], format="csr")

    @cached_property
    def _dense(self) -> Tensor:
        first = self.parts[0]
        if not self.stack and isinstance(first, np.ndarray) and first.flags.writeable:
            return torch.from_numpy(first).to(self.device, torch.float32)
        stack = np.zeros((len(self.parts), *self.shape), np.float32)
        for slot, part in zip(stack, self.parts, strict=True):
            rows, columns = part.shape
            slot[:rows, :columns] = dense(part)
        return torch.from_numpy(stack if self.stack else stack[0]).to(self.device)

    def _on_device(self, pattern: sp.csr_array, values: np.ndarray) -> Rows:
        return Rows(
            torch.tensor(pattern.indptr, dtype=torch.int32, device=self.device),
            torch.tensor(pattern.indices, dtype=torch.int32, device=self.device),
            torch.tensor(values, dtype=torch.float32, device=self.device),
        )


def padded(matrix: sp.csr_array, n_rows: int, n_columns: int) -> sp.csr_array:
    """Returns the matrix with empty rows and columns added, up to that shape."""
    pointers = np.pad(matrix.indptr, (0, n_rows - matrix.shape[0]), "edge")
    return sp.csr_array((matrix.data, matrix.indices, pointers), shape=(n_rows, n_columns))


def _shifted(indices: Tensor, copies: int, stride: int) -> Tensor:
    """The copies one after another, each `stride` above the last."""
    steps = torch.arange(copies, dtype=indices.dtype, device=indices.device)
    return (indices + stride * steps[:, None]).flatten()


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, values: Tensor | None, matrix: Matrix) -> Tensor:
        ctx.matrix = matrix
        if values is not None:
            ctx.save_for_backward(x, values)
        return matrix.rows.times(x, values)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        transposed, old_position = ctx.matrix.transposed
        if not ctx.saved_tensors:
            return transposed.times(grad), None, None
        x, values = ctx.saved_tensors
        needs_x, needs_values, _ = ctx.needs_input_grad
        return (
            transposed.times(grad, values.index_select(0, old_position)) if needs_x else None,
            ctx.matrix.rows.sampled(grad, x) if needs_values else None,
            None,
        )


class _Sampled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, matrix: Matrix) -> Tensor:
        ctx.matrix = matrix
        ctx.save_for_backward(left, right)
        return matrix.rows.sampled(left, right)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        (left, right), (transposed, old_position) = ctx.saved_tensors, ctx.matrix.transposed
        return ctx.matrix.rows.times(right, grad), transposed.times(left, grad[old_position]), None
