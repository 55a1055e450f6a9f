"""Runs nodes on one partition. Train, validation, test and new files all pass through here."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from prepcli.core.batch import band_width
from prepcli.core.columns import Slot
from prepcli.engine.planning.graph import Graph, Node, Read
from prepcli.engine.running.bands import stages
from prepcli.engine.running.partitions import Partition
from prepcli.engine.running.run import Run


class Program:
    """The nodes that lead to some slots. Each column is let go after its last use."""

    def __init__(
        self, graph: Graph, wanted: Iterable[Slot], ready: Collection[Slot] = (), kept: Collection[Slot] = ()
    ) -> None:
        """`ready` slots are stored already. `kept` ones are held on to if they are made, but not sought."""
        self.wanted = list(wanted)
        self.nodes, self.starts = graph.upstream(self.wanted, ready)
        self.fills = [slot for node in self.nodes for slot in node.fills]
        self._inputs = graph.inputs
        self._stages = list(stages(self.nodes))
        last = {slot: node for stage in self._stages for node in stage for slot in (*node.needs, *node.fills)}
        self._done_with: dict[Node, list[Slot]] = {}
        for slot in last.keys() - self.wanted - set(kept):
            self._done_with.setdefault(last[slot], []).append(slot)

    def run(self, partition: Partition, training: bool) -> Run:
        run = Run(partition, partition.held(self.starts), training)
        width = band_width(len(run.rows))
        with np.errstate(all="ignore"):  # Steps find what is not finite in their results.
            for stage in self._stages:
                for start in range(0, len(stage), width):
                    nodes: Any = stage[start : start + width]
                    if isinstance(nodes[0], Read):
                        run.read_all(nodes, self._inputs)
                    else:
                        run.apply_all(nodes)
                    for node in nodes:
                        for slot in self._done_with.get(node, ()):
                            del run.values[slot]
        return run
