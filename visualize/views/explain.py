"""`explain`: the chain rule for one derivative, as formulas and numbers."""

import math
from collections.abc import Sequence

import numpy as np

from autograd import Node
from autograd.core.arrays import make_read_only
from autograd.core.stored_names import Picklable
from visualize.core.options import check_precision
from visualize.core.text import MAX_LABEL_LENGTH, format_count, sanitize_label
from visualize.core.value_formatting import Payload
from visualize.formulas import expressions
from visualize.formulas.definitions import format_definition, format_total_derivative
from visualize.formulas.expressions import (
    Formula,
    format_derivative,
    format_payload,
    format_text,
    format_variable,
    join_formulas,
)
from visualize.formulas.symbolic import STRUCTURAL_ZERO_REMARK, Symbol, derive_vjp, format_vjp
from visualize.formulas.view_operations import apply_view, find_bases
from visualize.graph.snapshot import GraphSnapshot, check_node

MAX_TERMS, MAX_FACTORS, MAX_LINES = 6, 7, 12
MAX_LINE_LENGTH = 76
MAX_PATH_COUNT = 10**18

# (left side or None to continue the previous line, sign, right side).
type Line = tuple[Formula | None, str, Formula]
type Path = list[int]  # Edges, from the input towards the output.


class Explanation(Picklable):
    """The derivation that `explain` returns: LaTeX in a notebook, and plain text from `str`.

    Args:
        lines: The (left side, sign, right side) of each line.
        value: The derivative.
        paths: The number of paths from `wrt` to the output, or infinity above 10**18.

    Attributes:
        value: The derivative, a float or a read-only array.
        paths: The number of paths.
    """

    def __init__(self, lines: list[Line], value: Payload, paths: float) -> None:
        self._lines, self.value, self.paths = lines, value, paths

    @property
    def latex(self) -> str:
        """The derivation as a LaTeX `aligned` environment."""
        rows = []
        for left, sign, right in self._lines:
            indent = r"\quad " * (sign == "+")
            rows.append(f"{left.latex if left else ''} &{indent}{sign} {right.latex}")
        return "\\begin{aligned}\n" + " \\\\[4pt]\n".join(rows) + "\n\\end{aligned}"

    def __str__(self) -> str:
        left_width = max(len(left.text) for left, _, _ in self._lines if left)
        return "\n".join(
            f"{left.text if left else '':>{left_width}} {'  ' * (sign == '+')}{sign} {right.text}"
            if sign
            else right.text
            for left, sign, right in self._lines
        )

    __repr__ = __str__

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex}$"


def explain(output: Node, wrt: Node, *, precision: int = 4) -> Explanation:
    """Derive ∂output/∂wrt as a sum over paths of products of local derivatives.

    If the paths are many or long, the end of each is collapsed into one factor. For tensors, it
    gives the backward pass line by line. No node is changed.

    Args:
        output: A node with one element.
        wrt: A node that requires a gradient, or a view of one, such as `W[0, 1]` or `W.T`.
        precision: The number of significant digits, from 1 to 17.

    Returns:
        An `Explanation`, which displays itself in a notebook and has `value` and `paths`.

    Raises:
        TypeError: If `output` or `wrt` is not a node.
        ValueError: If `output` has several elements, `wrt` is a constant, or `precision` is
            invalid.
    """
    check_node(output, "output")
    check_node(wrt, "wrt")
    check_precision(precision)
    if output.size != 1:
        raise ValueError(
            f"output must have one element, got shape {output.shape}: index one "
            "element, or reduce it with .sum() or .mean()"
        )
    if not wrt.requires_grad:
        raise ValueError("wrt is a constant, which has no gradient: set requires_grad=True")
    snapshot = GraphSnapshot(output, output.to_payload(1.0) if output.requires_grad else None)
    if wrt in snapshot.node_indices:
        return _ExplanationBuilder(snapshot, [snapshot.node_indices[wrt]], precision).explain_node()
    bases, is_view = find_bases(wrt, snapshot.node_indices)
    if is_view:
        starts = [snapshot.node_indices[base] for base in bases]
        return _ExplanationBuilder(snapshot, starts, precision).explain_view(wrt)
    output_name = snapshot.get_name(snapshot.root)
    input_name = sanitize_label(wrt.label or "") or "wrt"
    lines: list[Line] = [
        (format_derivative(output_name, input_name), "=", format_payload(0.0, precision))
    ]
    lines.append(_make_remark(f"No path leads from {input_name} to {output_name}."))
    if bases:
        base = snapshot.get_name(snapshot.node_indices[bases[0]])
        remark = f"Both are computed from {base}, but {output_name} does not use {input_name}."
        lines.append(_make_remark(remark))
    return Explanation(lines, make_read_only(wrt.to_payload(0.0)), 0)


def _make_remark(text: str) -> Line:
    return None, "", format_text(text)


def _wrap_sum(left: Formula | None, terms: list[Formula]) -> list[Line]:
    """Return `left = sum of terms`, with a line for each term if one line would be too wide."""
    total_formula = join_formulas(terms, "+")
    first, *others = [total_formula] if len(total_formula.text) <= MAX_LINE_LENGTH else terms
    return [
        (left, "=", first),
        *((None, "+", term.parenthesize(expressions.MATMUL)) for term in others),
    ]


def _format_path_count(path_count: float) -> str:
    return "over 10^18 paths" if path_count == math.inf else format_count(int(path_count), "path")


def _count_paths(snapshot: GraphSnapshot, starts: list[int]) -> dict[int, float]:
    """Return the number of paths from `starts` to each reachable node, by dynamic programming."""
    counts: list[float] = [0] * len(snapshot.nodes)
    for start in starts:
        counts[start] = 1
    sources, first = snapshot.sources.tolist(), snapshot.first_edge
    for i in snapshot.operations[snapshot.operations > min(starts)].tolist():
        total = sum(map(counts.__getitem__, sources[first[i] : first[i + 1]]), counts[i])
        counts[i] = total if total <= MAX_PATH_COUNT else math.inf
    return {i: n for i, n in enumerate(counts) if n}


class _ExplanationBuilder:
    def __init__(self, snapshot: GraphSnapshot, starts: list[int], precision: int) -> None:
        self.snapshot, self.precision = snapshot, precision
        self.start_nodes, self.start = starts, starts[0]
        snapshot.duplicate_labels = {}
        snapshot.get_name(self.start)  # Named first, so that its label gets no prime.
        self.path_counts = _count_paths(snapshot, starts)
        self.value = self._get_gradient(self.start)
        self.remarks: dict[str, None] = {}

    def explain_view(self, view: Node) -> Explanation:
        """Explain the gradients of the view's bases, then take the same view of those."""
        snapshot, precision = self.snapshot, self.precision
        lines, used_nodes = self._write_backward_pass()
        names, gradients = {}, {}
        for i in self.start_nodes:
            total = (
                format_payload(1.0, precision)
                if i == snapshot.root
                else format_total_derivative(snapshot, i)
            )
            names[snapshot.nodes[i]] = Symbol(
                snapshot.values[i], format_variable(snapshot.get_name(i)), precision
            )
            gradients[snapshot.nodes[i]] = Symbol(self._get_gradient(i), total, precision)
        definition = apply_view(view, names, precision).formula
        gradient = apply_view(view, gradients, precision)
        is_short = len(definition.text) <= MAX_LABEL_LENGTH
        name = sanitize_label(view.label or "") or (definition.text if is_short else "wrt")
        self.value = gradient.value
        lines.append(
            (format_derivative(snapshot.get_name(snapshot.root), name), "=", gradient.formula)
        )
        lines.append((None, "=", self._format_gradient(self.value)))
        return self._build_explanation(
            lines,
            used_nodes,
            [(format_variable(name), "=", definition)] * (name != definition.text),
        )

    def explain_node(self) -> Explanation:
        """Explain the gradient of the start node."""
        snapshot = self.snapshot
        if self.start == snapshot.root:
            left = format_total_derivative(snapshot, self.start)
            return self._build_explanation([(left, "=", self._format_gradient(self.value))], [])
        if any(snapshot.nodes[i].shape for i in self.path_counts):
            return self._build_explanation(*self._write_backward_pass())
        return self._build_explanation(*self._write_path_sum())

    def _build_explanation(
        self, lines: list[Line], used_nodes: Sequence[int], definitions: Sequence[Line] = ()
    ) -> Explanation:
        snapshot, defined = self.snapshot, sorted(set(used_nodes))
        lines += map(_make_remark, self.remarks)
        lines += [_make_remark("where")] * bool(defined or definitions)
        lines += definitions
        for i in defined[-2 * MAX_LINES :]:
            definition, value = format_definition(snapshot, i, self.precision), snapshot.values[i]
            if np.size(value) <= 1:
                result = format_payload(value, self.precision)
                text = f"{definition.text} = {result.text}"
                definition = Formula(text, f"{definition.latex} = {result.latex}")
            lines.append((format_variable(snapshot.get_name(i)), "=", definition))
        return Explanation(lines, make_read_only(self.value), self.path_counts[snapshot.root])

    def _get_gradient(self, i: int) -> Payload:
        gradient = self.snapshot.gradients[i]
        return self.snapshot.nodes[i].to_payload(0.0) if gradient is None else gradient

    def _format_gradient(self, gradient: Payload) -> Formula:
        return format_payload(gradient, self.precision, is_gradient=True)

    def _format_local_derivative(self, edge: int) -> Formula:
        snapshot = self.snapshot
        source, target = int(snapshot.sources[edge]), int(snapshot.targets[edge])
        derivative_formula = format_derivative(snapshot.get_name(target), snapshot.get_name(source))
        # Distinguish it from the total derivative, which has the same notation.
        if target == snapshot.root and snapshot.fan_out[source] > 1:
            return Formula(
                f"({derivative_formula.text} directly)",
                rf"\left.{derivative_formula.latex}\right|_{{\text{{direct}}}}",
            )
        return derivative_formula

    def _list_outgoing_edges(self, i: int) -> list[int]:
        return list(self.snapshot.find_outgoing_edges(np.array([i])).tolist())

    def _get_path_end(self, path: Path) -> int:
        return int(self.snapshot.targets[path[-1]])

    def _compute_magnitude(self, edge: int) -> float:
        """Return the absolute cotangent of the scalar `edge`. NaN counts as infinite."""
        magnitude = abs(float(self.snapshot.compute_cotangent([edge])))
        return math.inf if math.isnan(magnitude) else magnitude

    def _enumerate_paths(self) -> tuple[list[Path], Path]:
        """Return paths extended up to the size limits, and the first edges of the omitted ones."""
        first = self._list_outgoing_edges(self.start)
        if len(first) > MAX_TERMS:
            first.sort(key=self._compute_magnitude, reverse=True)
            return [[edge] for edge in first[: MAX_TERMS - 2]], first[MAX_TERMS - 2 :]
        paths = [[edge] for edge in first]
        by_length = [paths]
        while len(by_length) < MAX_FACTORS:
            extended_paths = []
            for path in paths:
                edges = self._list_outgoing_edges(self._get_path_end(path))
                extended_paths += [[*path, edge] for edge in edges] or [path]
            if len(extended_paths) > MAX_TERMS:
                return paths, []
            by_length.append(paths := extended_paths)
        # If the longest paths do not reach the output, three factors are as informative.
        reach_output = all(self._get_path_end(path) == self.snapshot.root for path in paths)
        return paths if reach_output else by_length[2], []

    def _write_path_sum(self) -> tuple[list[Line], list[int]]:
        snapshot = self.snapshot
        paths, omitted_edges = self._enumerate_paths()
        symbols, formulas, numbers, products = [], [], [], []
        for path in paths:
            end = self._get_path_end(path)
            collapsed_nodes = [end] * (end != snapshot.root)
            edges = path[::-1]
            factors = [*map(self._get_gradient, collapsed_nodes)]
            factors += map(snapshot.compute_local_derivative, edges)
            totals = [format_total_derivative(snapshot, i) for i in collapsed_nodes]
            local_formulas = [
                format_vjp(snapshot, edge, self.precision) or self._format_local_derivative(edge)
                for edge in edges
            ]
            if len(factors) > 1:
                local_formulas = [x.parenthesize(expressions.POWER) for x in local_formulas]
            symbols.append(
                join_formulas([*totals, *map(self._format_local_derivative, edges)], "×")
            )
            formulas.append(join_formulas(totals + local_formulas, "×"))
            numbers.append(join_formulas([*map(self._format_gradient, factors)], "×"))
            product = math.prod(map(float, factors))
            if (
                math.isnan(product)
                and 0 in factors
                and not np.isnan(snapshot.compute_cotangent(path[:1]))
            ):
                product = 0.0
                self.remarks[STRUCTURAL_ZERO_REMARK] = None
            products.append(self._format_gradient(product))
        if omitted_edges:
            remainder = self._format_gradient(snapshot.compute_cotangent(omitted_edges))
            ellipsis = format_text(f"{len(omitted_edges):,} smaller terms")
            symbols, formulas = [*symbols, ellipsis], [*formulas, ellipsis]
            numbers, products = [*numbers, remainder], [*products, remainder]

        lines: list[Line] = []
        # Omit a side that equals the previous one.
        previous = format_total_derivative(snapshot, self.start).text
        for terms in (symbols, formulas, numbers, products, [self._format_gradient(self.value)]):
            total_formula = join_formulas(terms, "+")
            if total_formula.text != previous:
                lines += _wrap_sum(
                    None if lines else format_total_derivative(snapshot, self.start), terms
                )
            previous = total_formula.text
        lines += self._summarize_paths(paths)
        return lines, [int(snapshot.targets[edge]) for path in paths for edge in path]

    def _summarize_paths(self, paths: list[Path]) -> list[Line]:
        snapshot, total = self.snapshot, self.path_counts[self.snapshot.root]
        ends = [
            snapshot.get_name(i)
            for i in sorted({self._get_path_end(path) for path in paths} - {snapshot.root})
        ]
        route = f"from {snapshot.get_name(self.start)} to {snapshot.get_name(snapshot.root)}"
        lines = []
        if total > 1:
            lines.append(_make_remark(f"The sum covers {_format_path_count(total)} {route}."))
        if ends:
            lines.append(
                _make_remark(f"All that lies beyond {', '.join(ends)} is gathered into one factor.")
            )
        return lines

    def _write_backward_pass(self) -> tuple[list[Line], list[int]]:
        """Return a VJP formula for each node, since a tensor's local derivative is a Jacobian."""
        snapshot = self.snapshot
        order = sorted(self.path_counts, reverse=True)[1:]
        skipped = max(len(order) - MAX_LINES, 0)
        lines: list[Line] = []
        used_nodes = []
        for rank, i in enumerate(order):
            if skipped and 3 <= rank < 3 + skipped:
                lines += [_make_remark(f"… {format_count(skipped, 'more step')} …")] * (rank == 3)
                continue
            edges = self._list_outgoing_edges(i)
            listed_edges = edges if len(edges) <= MAX_TERMS else edges[:3]
            terms = [self._format_cotangent(edge) for edge in listed_edges]
            terms += [format_text(f"{len(edges) - 3:,} more terms")] * (len(edges) > MAX_TERMS)
            lines += _wrap_sum(format_total_derivative(snapshot, i), terms)
            lines.append((None, "=", self._format_gradient(self._get_gradient(i))))
            used_nodes += [int(snapshot.targets[edge]) for edge in listed_edges]
        return lines, used_nodes

    def _format_cotangent(self, edge: int) -> Formula:
        snapshot, target = self.snapshot, int(self.snapshot.targets[edge])
        upstream = None if target == snapshot.root else format_total_derivative(snapshot, target)
        cotangent = derive_vjp(snapshot, edge, self.precision, upstream)
        if cotangent is not None:
            if (
                np.isnan(cotangent.value).any()
                and not np.isnan(snapshot.compute_cotangent([edge])).any()
            ):
                self.remarks[STRUCTURAL_ZERO_REMARK] = None
            return cotangent.formula
        local = self._format_local_derivative(edge)
        if upstream is None:
            return local
        if not snapshot.nodes[target].shape:
            return join_formulas([upstream, local], "×")
        name = snapshot.get_name(target)
        self.remarks[f"{local.text} is a Jacobian, and · sums over the elements of {name}."] = None
        text, latex = f"{upstream.text} · {local.text}", rf"{upstream.latex} \cdot {local.latex}"
        return Formula(text, latex, expressions.MATMUL)
