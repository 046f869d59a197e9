"""Fails if Rust files, or a crate's top-level modules, import each other in a circle.

Usage: circles.py SRC...

An import counts towards the file that defines the item, however many `pub use` lie between.
Test code is left out.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ItemPath = tuple[str, ...]


def code_of(file: Path) -> str:
    code = re.split(r"#\[cfg\(test\)\]\n(?:pub\S* )?mod \w+ \{", file.read_text())[0]
    return re.sub(r"(?m)^\s*//.*", "", code)


def expand(tree: str) -> Iterator[str]:
    """`a::{b, c::{d}}` gives `a::b` and `a::c::d`."""
    innermost = re.compile(r"([\w:]*)\{([^{}]*)\}")
    while group := innermost.search(tree):
        parts = [group[1] + part.strip() for part in group[2].split(",") if part.strip()]
        tree = tree[: group.start()] + ",".join(parts) + tree[group.end() :]
    return (part.strip() for part in tree.split(","))


class Crate:
    def __init__(self, src: Path) -> None:
        self.files: dict[ItemPath, Path] = {}
        for file in sorted(src.rglob("*.rs")):
            parts = file.relative_to(src).with_suffix("").parts
            if "tests" not in parts and parts != ("main",):
                self.files[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = file
        self.imports: dict[ItemPath, list[ItemPath]] = defaultdict(list)
        # What each module's `use` lines bind, by the name that they bind it to.
        self.bound: dict[ItemPath, ItemPath] = {}
        for module, file in self.files.items():
            self.read(module, code_of(file))

    def read(self, module: ItemPath, code: str) -> None:
        use = re.compile(r"(?m)^\s*(?:pub(?:\(\w+\))? )?use ([^;]+);")
        for written in (path for tree in use.findall(code) for path in expand(tree)):
            written, _, alias = written.removesuffix("::self").partition(" as ")
            if path := self.absolute(module, written):
                self.imports[module].append(path)
                self.bound[(*module, alias or path[-1])] = path
        for written in re.findall(r"\b\w+(?:::\w+)+", use.sub("", code)):
            if path := self.absolute(module, written):
                self.imports[module].append(path)

    def absolute(self, module: ItemPath, written: str) -> ItemPath | None:
        """None for a path into another crate."""
        first, *rest = written.split("::")
        if first == "crate":
            return tuple(rest)
        if first == "self":
            return (*module, *rest)
        if first == "super":
            return self.absolute(
                module[:-1], "::".join(["self", *rest]).replace("self::super", "super")
            )
        path = (*module, first)
        return (*path, *rest) if path in self.files or path in self.bound else None

    def home(self, path: ItemPath) -> ItemPath:
        """The module that defines the item."""
        depth = max(depth for depth in range(len(path) + 1) if path[:depth] in self.files)
        target = self.bound.get(path[: depth + 1]) if depth < len(path) else None
        return self.home(target + path[depth + 1 :]) if target else path[:depth]

    def circle(self, depth: int | None) -> list[Path]:
        """Among modules whose paths are cut to `depth`. Empty if there is none."""
        graph: dict[ItemPath, set[ItemPath]] = defaultdict(set)
        for module, paths in self.imports.items():
            # A path to a folder says nothing yet. Those that start from it are counted.
            items = (path for path in paths if path not in self.files)
            graph[module[:depth]] |= {self.home(path)[:depth] for path in items} - {module[:depth]}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            return [self.files[module] for module in reversed(error.args[1])]
        return []


def main() -> None:
    crates = [Crate(Path(src)) for src in sys.argv[1:]]
    circles = [circle for crate in crates for depth in (None, 1) if (circle := crate.circle(depth))]
    if circles:
        sys.exit("\n".join("import circle: " + " -> ".join(map(str, found)) for found in circles))


if __name__ == "__main__":
    main()
