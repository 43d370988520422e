"""A mixture of experts, in which each token meets only the gated MLPs that it chooses."""

from __future__ import annotations

from infini._core import ModelError
from infini._graph_builder import GraphValue
from infini.generation.architectures.network import Network, width_of


def mix_experts(
    net: Network, x: GraphValue, name: str, count: int, renormalizes: bool
) -> GraphValue:
    choices, width = net.config["num_experts_per_tok"], net.config["moe_intermediate_size"]
    scores = net.apply("softmax", net.linear(x, f"{name}.gate", count))
    shares, chosen = net.graph.apply_for_all("top_k", scores, choices)
    if renormalizes:
        shares /= net.apply("reduce_sum", shares, [-1])

    def project(rows: GraphValue, experts: GraphValue, part: str, outputs: int) -> GraphValue:
        matrix, encoding = _stacked(net, f"{name}.experts", part, (count, outputs, width_of(rows)))
        if encoding == "float32":
            groups = matrix.reshape([count, outputs, -1]).transpose([0, 2, 1])
            return net.apply("grouped_matmul", rows, groups, experts)
        return net.apply(
            "grouped_matmul",
            rows,
            matrix,
            experts,
            encoding=encoding,
            k=width_of(rows),
            groups=count,
        )

    if net.weights.find(f"{name}.experts.gate_up_proj"):
        gate, up = net.split(project(x, chosen, "gate_up_proj", 2 * width), width, width)
    else:
        gate, up = (project(x, chosen, part, width) for part in ("gate_proj", "up_proj"))
    hidden = (net.activate(gate) * up).reshape([-1, width])
    results = project(hidden, chosen.reshape([-1, 1]), "down_proj", width_of(x))
    weighted = results.reshape([-1, choices, width_of(x)]) * shares.reshape([-1, choices, 1])
    return net.apply("reduce_sum", weighted, [1], keep_dims=False)


def _stacked(
    net: Network, name: str, part: str, shape: tuple[int, int, int]
) -> tuple[GraphValue, str]:
    """The rows of all experts in turn, and their encoding. Files hold them together or apart."""
    for together in (f"{name}.{part}", f"{name}.{part}.weight"):
        if net.weights.find(together):
            stored = net.weights.get(together, shape)
            return net.matrix(stored), stored.encoding
    each = [
        net.weights.get(f"{name}.{index}.{part}.weight", shape[1:]) for index in range(shape[0])
    ]
    for stored in each:
        if stored.encoding != each[0].encoding:
            raise ModelError(f"{stored} is {stored.encoding}, unlike the first expert's")
    return net.apply("concat", *map(net.matrix, each), axis=0), each[0].encoding
