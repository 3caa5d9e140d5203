"""Pictures, from a finished graph to the text of the SVG, page or formula.

The peer draws as micrograd's notebook does: a record for each value and a node for each operation,
laid out by the same Graphviz library. It folds nothing, so it runs only on the small graphs. The
two pictures differ by design; the check is that both show the result's value.

A growth row is the time at ten times the baseline size over the baseline time, so 10 is linear.
The larger unfolded pictures include starting the child process that lays them out. A weight shared
by the terms of a sum has an edge to each, so that picture's size grows a hundredfold.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial

import graphviz
import pygraphviz

import nn
from autograd import Node, topological_order
from benchmarks.harness import Row, compare_speed, measure_interleaved, measure_seconds
from tests.visualize import gallery
from visualize import draw, explain, explore


def draw_records(root: Node) -> str:
    graph = graphviz.Digraph(graph_attr={"rankdir": "LR"})
    for node in topological_order(root):
        name = str(id(node))
        graph.node(name, f"{{ data {node.data:.4g} | grad {node.grad:.4g} }}", shape="record")
        if node.op:
            graph.node(f"{name}op", node.op)
            graph.edge(f"{name}op", name)
            graph.edges((str(id(parent)), f"{name}op") for parent in node.parents)
    return pygraphviz.AGraph(string=graph.source).draw(format="svg", prog="dot").decode()


def measure_growth(
    name: str, view: Callable[[Node], object], build: Callable[[int], Node], size: int
) -> Row:
    workloads = {"baseline": partial(view, build(size)), "scaled": partial(view, build(10 * size))}
    durations = measure_interleaved(workloads, 1)
    name = f"Growth from {size:,} to {10 * size:,}: {name}"
    return Row(name, durations["scaled"] / durations["baseline"], unit="×")


def measure_growth_rows() -> Iterator[Row]:
    draw_all, explore_all = partial(draw, fold=False), partial(explore, fold=False)
    yield measure_growth("drawn steps of a chain", draw_all, gallery.build_chain, 100)
    yield measure_growth("drawn terms of a dot product", draw_all, gallery.build_wide_dot, 40)
    yield measure_growth("explored terms of a dot product", explore_all, gallery.build_wide_dot, 40)
    yield measure_growth(
        "drawn terms that share a weight", draw_all, gallery.build_shared_weight, 8
    )
    yield measure_growth("folded steps of a chain", draw, gallery.build_chain, 1_500)


def measure_rows() -> Iterator[Row]:
    apple = gallery.build_apple()
    yield compare_speed(
        "draw: apple, once warm", partial(draw, apple), {}, target=0.05, round_count=3
    )
    for name, root in {
        "apple": apple,
        "XOR": gallery.build_scalar_xor(),
        "1,500 steps": gallery.build_chain(),
    }.items():
        assert all(f"{root.data:.4g}" in svg for svg in (draw(root).svg, draw_records(root)))
        peers = {"Graphviz records": partial(draw_records, root)}
        yield compare_speed(
            f"draw: {name}", partial(draw, root), peers, tolerance=None, round_count=5
        )
    yield compare_speed(
        "draw: tensor 64-32-10", partial(draw, gallery.build_digits()), {}, round_count=3
    )
    yield compare_speed(
        "draw: model 784-256-10", partial(draw, nn.MLP(784, [256, 10])), {}, round_count=3
    )
    yield compare_speed(
        "explore: apple", lambda: explore(apple).html, {}, target=0.05, round_count=3
    )
    yield compare_speed(
        "explain: apple", partial(explain, apple, apple.parents[1]), {}, round_count=3
    )

    large_graphs = {
        "chain": partial(gallery.build_chain, 66_666),
        "bare + and ×": partial(gallery.build_unscoped_moons, 153),
        "scalar MLP": partial(gallery.build_moons, 1_320),
    }
    for name, build in large_graphs.items():
        root = build()
        nodes = topological_order(root)
        name, pages = f"{name}, {len(nodes):,} nodes", []
        yield Row(f"draw: {name}", measure_seconds(partial(draw, root)), target=2)
        duration = measure_seconds(lambda root=root, pages=pages: pages.append(explore(root).html))
        yield Row(f"explore: {name}", duration, target=2)
        yield Row(f"explore's page: {name}", len(pages[0]) / 1e6, target=1, unit="MB")
        yield Row(f"explain: {name}", measure_seconds(partial(explain, root, nodes[0])), target=2)

    yield from measure_growth_rows()

    code = "import time, autograd; t = time.perf_counter();"
    code += "import visualize; print(time.perf_counter() - t)"
    duration = min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3))
    yield Row("import visualize, after autograd", duration)
