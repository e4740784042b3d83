"""The notes that lie beside the files in MLflow: what each is, and the lines that load it."""

from collections.abc import Mapping
from typing import Any

from gsp_tune.data.language.model import LanguageModel
from gsp_tune.inference.disclosure import rows_held, single_labels, small_groups
from gsp_tune.report.formats import markdown_text
from gsp_tune.tracking.steps import RUN_ID

SWEEP = """\
# A sweep of gsp-tune

When it ends, `report.html` has the answer, `trials.csv` a row for each trial, `results.csv` the
winners and their controls on the test set, and `best*.yaml` each winner as a space that runs.
"""

ENCODER = f"""\
# A pre-trained encoder

`encoder.safetensors` has the weights of a GNN, and how it reads its source's columns: their names,
categories, words and typical values. It holds no row or id. With the objective `supervised` it has
also learned the source's labels; with any other it has seen none. If an earlier run has stored the
same file, `stored_in.txt` names that run in its place, and gsp-tune follows it.

```python
import gsp_tune

encoder = gsp_tune.load_encoder("runs:/{RUN_ID}/encoder")
```

To sweep on it, set `pretrain.checkpoint=runs:/{RUN_ID}/encoder`.
"""

PROMPTS = f"""\
# What the winner learned on each split

`prompts.safetensors` has each split's weights, as `split0.NAME`, `split1.NAME` and so on. If the
method has a prompt matrix, `prompts` stacks them as splits × features × k. `prompts.json` has the
settings. To predict, use this run's model, which was refitted on all labels outside the test set.

```python
import mlflow, safetensors.numpy

path = mlflow.artifacts.download_artifacts("runs:/{RUN_ID}/prompts/prompts.safetensors")
weights = safetensors.numpy.load_file(path)
```
"""


def of_model(description: str, uri: str, has_graph: bool, meta: Mapping[str, Any]) -> str:
    """Returns the README of the model at that URI. `meta` is the model file's description."""
    holds = [rows_held(meta), markdown_text(single_labels(meta))]
    if has_graph:
        holds.append(
            "`data/graph.safetensors` has the ids, features and edges of the graph that it was "
            "fitted on. It has no label, unless the model spreads them: then those that it was "
            "trained on."
        )
    elif not any(holds):
        holds.append("It holds no id, row or edge of the graph that it was fitted on.")
    holds += [small_groups(meta), markdown_text(_about_its_text_model(meta))]
    return f"""\
# A fitted model

{description}

`data/model.safetensors` has its weights and how it reads columns: their names, categories, words
and typical values. `code/` has gsp-tune's source.
{" ".join(filter(None, holds))}

```python
import mlflow

model = mlflow.pyfunc.load_model("{uri}")
print(model.predict(model.input_example))  # Or a folder with nodes.csv and edges.csv
```

`serving_input_example.json` is a request for
`MLFLOW_DISABLE_TELEMETRY=true mlflow models serve -m {uri} --env-manager local`.
"""


def _about_its_text_model(meta: Mapping[str, Any]) -> str:
    schema = meta.get("members", [meta])[0]["schema"] or {}
    if not (used := LanguageModel.of_schema(schema)):
        return ""
    return f"It embeds text with {used.name}, at the revision {used.revision}."
