"""Read a compiled program's text: how many kernels it launches, and where the host must wait."""

import re
from typing import NamedTuple

# These only name or rearrange buffers.
FREE = {
    "parameter",
    "constant",
    "tuple",
    "get-tuple-element",
    "bitcast",
    "after-all",
    "fusion-done",
}
INSTRUCTION = re.compile(r"^\s+(?:ROOT )?%\S+ = .*? ([a-z][\w-]*)\((?=%|\)|\d|/\*|[^ ]*\))")


class Instruction(NamedTuple):
    kind: str
    text: str

    def field(self, pattern: str) -> str | None:
        found = re.search(pattern, self.text)
        return found[1] if found else None

    @property
    def trips(self) -> int | None:
        """Of a loop, if the compiler knows."""
        count = self.field(r'"known_trip_count":\{"n":"(\d+)"')
        return None if count is None else int(count)

    @property
    def origin(self) -> str:
        """The scopes and the JAX operation that it came from."""
        return self.field(r'op_name="([^"]*)"') or ""

    @property
    def makes_host_wait(self) -> bool:
        """The host has to read a value from the device before it can launch what follows."""
        if self.kind == "while":
            return self.trips is None
        is_callback = "callback" in (self.field(r'custom_call_target="([^"]*)"') or "")
        return is_callback or self.kind in ("conditional", "infeed", "outfeed", "send", "recv")


class Program:
    def __init__(self, text: str) -> None:
        self._computations: dict[str, list[Instruction]] = {}
        for line in text.splitlines():
            if head := re.match(r"(ENTRY )?%(\S+) \(.*\{$", line):
                instructions = self._computations["ENTRY" if head[1] else head[2]] = []
            elif found := INSTRUCTION.match(line):
                instructions.append(Instruction(found[1], line))

    def kernels(self, scope: str = "", computation: str = "ENTRY") -> int:
        """Those of one named scope, copies included. A loop of unknown length counts once."""
        total = 0
        for instruction in self._computations[computation]:
            is_in_scope = scope in instruction.origin
            if instruction.kind in ("while", "call"):
                body = instruction.field(r"(?:body|to_apply)=%([^,\s]+)")
                inside = self.kernels("" if is_in_scope else scope, body)
                total += (instruction.trips or 1) * inside
            elif is_in_scope and instruction.kind not in FREE:
                total += 1
        return total

    def waits(self, scope: str = "") -> list[str]:
        """Where the host waits, among the operations of one named scope."""
        every = (each for computation in self._computations.values() for each in computation)
        return [each.origin for each in every if each.makes_host_wait and scope in each.origin]
