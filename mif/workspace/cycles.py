"""Finds the cycles in a directed graph.

This is Kosaraju's algorithm for strongly connected components. It is iterative, as a chain may have 50,000 nodes.
"""

from collections.abc import Iterable


def find_cycles(edges: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Map each node on a cycle to the representative node of its component. Self-loops are ignored."""
    successors: dict[str, list[str]] = {}
    predecessors: dict[str, list[str]] = {}
    for source, target in edges:
        successors.setdefault(source, []).append(target)
        predecessors.setdefault(target, []).append(source)

    representatives: dict[str, str] = {}
    for representative in reversed(_list_in_postorder(successors)):
        stack = [representative]
        while stack:
            node = stack.pop()
            if node not in representatives:
                representatives[node] = representative
                stack += predecessors.get(node, ())

    cyclic = {representative for node, representative in representatives.items() if node != representative}
    return {node: representative for node, representative in representatives.items() if representative in cyclic}


def find_source_cycles(edges: Iterable[tuple[str, str]]) -> set[str]:
    """Return the nodes of each cycle that no edge enters from outside it."""
    edges = list(edges)
    cycles = find_cycles(edges)
    entered = {cycles[target] for source, target in edges if target in cycles and cycles.get(source) != cycles[target]}
    return {node for node, representative in cycles.items() if representative not in entered}


def _list_in_postorder(successors: dict[str, list[str]]) -> list[str]:
    """Return all nodes in the order in which a depth-first search finishes them."""
    postorder = []
    visited: set[str] = set()
    stack = [(node, False) for node in reversed(successors)]
    while stack:
        node, is_finished = stack.pop()
        if is_finished:
            postorder.append(node)
        elif node not in visited:
            visited.add(node)
            stack.append((node, True))
            stack += [(successor, False) for successor in successors.get(node, ())]
    return postorder
