"""Every bundled key, and a sentence that says where it applies.

This imports the bundled methods, and so PyTorch, to ask each of them.
"""

from collections.abc import Sequence

from gsp_tune.config.baselines import BASELINES
from gsp_tune.config.keys import Key, keys_of
from gsp_tune.config.registry import METHODS, OBJECTIVES
from gsp_tune.config.trial_keys import CORE_KEYS


def trial_keys() -> dict[str, Key]:
    """Returns the keys of a trial by name, with those of the bundled methods and objectives."""
    keys = dict(CORE_KEYS)
    for registry in (METHODS, OBJECTIVES):
        for declaring in registry.classes().values():
            for name, key in keys_of(declaring.Options, prefix=registry.prefix).items():
                keys.setdefault(name, key)  # The first class to declare a key describes it.
    return keys


def where_it_applies(name: str, key: Key) -> str:
    """Returns words such as 'under `gsfp` and `gsmfp`, without `nonzeros`'. Empty if always."""
    if key.when.methods:
        methods = METHODS.classes()
        takers = [m for m in methods if m not in BASELINES and key.when.methods(methods[m])]
        others = [method for method in methods if method not in takers]
        under = (
            _listed(takers) if len(takers) < len(others) else f"any method but {_listed(others)}"
        )
    elif key.is_a_class_own:
        takers = [
            class_name
            for registry in (METHODS, OBJECTIVES)
            for class_name, declaring in registry.classes().items()
            if name in keys_of(declaring.Options, prefix=registry.prefix)
        ]
        under = _listed(takers) if takers else "the class that declares it"
    else:
        return key.when.words
    return f"under {under}, {key.when.words}" if key.when.words else f"under {under}"


def _listed(names: Sequence[str]) -> str:
    *first, last = (f"`{name}`" for name in names)
    return f"{', '.join(first)} and {last}" if first else last
