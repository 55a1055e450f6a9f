"""A sentence model that can be worked out on paper: each word has a vector of its own."""

import json

import numpy as np

VECTORS = {"[UNK]": [0, 0, 1], "late": [3, 0, 0], "parcel": [0, 4, 0], "the": [1, 1, 1], "thanks": [-2, 0, 5]}


def write(folder, settings=None, scale=1, weights=None):
    """Makes `folder`/model. `settings` maps the names of further JSON files to what they hold.

    `weights` names a file for the vectors, outside the network's own.
    """
    from onnx import TensorProto, external_data_helper, helper, numpy_helper

    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])],
        "lookup",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["rows", "tokens"])],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, ["rows", "tokens", 3])],
        [numpy_helper.from_array(np.array(list(VECTORS.values()), np.float32) * scale, "table")],
    )
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {
            "type": "WordLevel",
            "vocab": {word: code for code, word in enumerate(VECTORS)},
            "unk_token": "[UNK]",
        },
    }
    for name, content in {"tokenizer.json": tokenizer, **(settings or {})}.items():
        path = folder / "model" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    if weights:
        (table,) = model.graph.initializer
        (folder / "model" / weights).write_bytes(table.raw_data)
        external_data_helper.set_external_data(table, weights)
        table.ClearField("raw_data")
    (folder / "model/model.onnx").write_bytes(model.SerializeToString())
