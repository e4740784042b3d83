"""What can be told of a stored model without PyTorch, whether it is an average or a single one."""

from gsp_tune.storage import Bundle, under


def members_of(model: Bundle) -> list[Bundle]:
    """Returns the single models that it averages, or the model itself if it is one.

    They all have the same classes, and read the same data in the same way.
    """
    if "members" not in model.meta:
        return [model]
    return [
        Bundle("model", under(f"member{index}.", model.arrays), meta)
        for index, meta in enumerate(model.meta["members"])
    ]
