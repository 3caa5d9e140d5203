"""Disjoint sets, for the analyses that group arrays or axes which must be treated alike."""

# A graph's index and a value ID, then any further indices. Inputs are shared by all the graphs of
# a plan, so they have `INPUT_GRAPH` and a slot in place of the first two.
type Key = tuple[int, ...]

INPUT_GRAPH = -1


class UnionFind:
    """Each key also has a parity relative to its set's root, which is the set's smallest key."""

    def __init__(self) -> None:
        self._parents: dict[Key, tuple[Key, bool]] = {}

    def find_root(self, key: Key) -> Key:
        """Return the root of the set that contains `key`."""
        return self.find_root_and_parity(key)[0]

    def find_root_and_parity(self, key: Key) -> tuple[Key, bool]:
        """Return the root of the set that contains `key`, and whether their parities differ."""
        root, parity = key, False
        while root in self._parents:
            root, edge_parity = self._parents[root]
            parity ^= edge_parity
        if root != key:
            self._parents[key] = root, parity
        return root, parity

    def merge_sets(self, first: Key, second: Key, parity: bool = False) -> None:
        """Merge the sets of `first` and `second`. With `parity`, the two get opposite parities."""
        first_root, first_parity = self.find_root_and_parity(first)
        second_root, second_parity = self.find_root_and_parity(second)
        if first_root != second_root:
            root, child = sorted((first_root, second_root))
            self._parents[child] = root, first_parity ^ second_parity ^ parity
