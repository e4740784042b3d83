"""What a user should know of a cell before it runs."""

from gsp_tune.config.catalog import benchmark_named
from gsp_tune.config.conditions import view_names
from gsp_tune.config.dimensions import shown
from gsp_tune.search.cells import Cell
from gsp_tune.training.inputs import Inputs
from gsp_tune.wording import listed


def on_edges_and_views(cell: Cell, inputs: Inputs) -> list[str]:
    """Says if the edges' direction goes unused, or a method adds a view."""
    lines, spec = [], cell.fixed["dataset"]
    is_directed = not benchmark_named(spec) and inputs.dataset(spec).graph.directed
    if is_directed and not any(config.reads_direction for config in cell.encoder_variants):
        lines.append(
            f"The edges of {shown('dataset', spec)} are used in both directions. If their "
            "direction matters, set undirected=false, or use the view direction."
        )
    listed_views = filter(None, cell.values_of("views"))
    if any("encoded" not in view_names(views) for views in listed_views):
        lines += [
            f"{config.method} acts through the encoder, so its views include encoded."
            for config in cell.variants
            if config.views and config.method_class.needs_encoder()
        ]
    return lines


def on_knowledge(cell: Cell, inputs: Inputs) -> list[str]:
    """Says what carries over from a source, and which classes have no label. It reads the data."""
    lines = [line for config in cell.distinct_encoders for line in inputs.transfer.remarks(config)]
    data = inputs.labelled(cell.default)
    labelled = data.learnable_classes
    if labelled and (others := [name for name in data.named_classes or () if name not in labelled]):
        if cell.space.settings.ensemble and any(config.knows for config in cell.variants):
            how = "is predicted without one, and no figure of accuracy covers that"
        else:
            how = "is predicted only by a model with the head names or source"
        lines.append(f"There is no label for {listed(others)}: such a class {how}.")
    return list(dict.fromkeys(lines))
