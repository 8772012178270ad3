"""A processor with state that it reaches through a cache of its own, and changes with heapq."""

from heapq import heappush

from pointsmith import Processor, Settings, hookimpl


class Smallest(Processor[Settings]):
    stateful = True

    def start(self, output):
        self.heaps = {}

    def process(self, message, output):
        if message.topic not in self.heaps:
            self.heaps[message.topic] = output.state.setdefault(message.topic, [])
        heap = self.heaps[message.topic]
        heappush(heap, message.data)
        assert message.data > 0
        output.points("heap", message.time, ["smallest", "size"], [heap[0], len(heap)])


class Unlogged(Processor[Settings]):
    stateful = True

    def process(self, message, output):
        list.append(output.state.setdefault("seen", []), message.data)
        output.points("seen", message.time, ["size"], [len(output.state["seen"])])


@hookimpl
def pointsmith_processors():
    return {"smallest": Smallest, "unlogged": Unlogged}
