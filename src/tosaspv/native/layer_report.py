"""What became of an application's pipelines, from the events that the layer wrote.

An event ends with a zero byte. Its fields, between tabs, are the process and the handle, a word,
and then:

| Word | Fields |
|---|---|
| `made` | `compiled` or `stored`, nanoseconds, kernels, bytes of constants, the entry point |
| `passed`, `refused` | nanoseconds, the reason |
| `named` | the application's name for it |
| `session` | bytes |
| `dispatched`, `destroyed` | |
"""

from dataclasses import dataclass


@dataclass
class PipelineRecord:
    outcome: str
    """`compiled`, `stored`, `passed` to Arm's layer, or `refused`."""
    seconds: float
    name: str = ""
    reason: str = ""
    kernels: int = 0
    constant_bytes: int = 0
    session_bytes: int = 0
    """Of one session."""
    dispatches: int = 0
    """As they were recorded. A command buffer may be submitted many times."""


def pipelines_in(events: bytes) -> list[PipelineRecord]:
    """In the order of their creation. A handle may be used again."""
    records: list[PipelineRecord] = []
    latest: dict[str, PipelineRecord] = {}
    for event in events.decode(errors="replace").split("\0")[:-1]:
        handle, word, *fields = event.split("\t")
        record = latest.get(handle)
        match word, fields:
            case "made", [origin, time, kernels, constant_bytes, *name]:
                record = PipelineRecord(origin, int(time) / 1e9, " ".join(name))
                record.kernels, record.constant_bytes = int(kernels), int(constant_bytes)
            case "passed" | "refused", [time, *reason]:
                record = PipelineRecord(word, int(time) / 1e9, reason=" ".join(reason))
            case "named", name if record:
                record.name = " ".join(name)
            case "session", [size] if record:
                record.session_bytes = int(size)
            case "dispatched", [] if record:
                record.dispatches += 1
            case "destroyed", []:
                latest.pop(handle, None)
        if record and word in ("made", "passed", "refused"):
            records.append(record)
            latest[handle] = record
    return records
