"""An export's script, and a copy of the definitions of gbray that it uses, so that both run the same code."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import find_spec
from pathlib import Path

SCRIPT, STEPS = "predict.py", "gbray_steps.py"

_SCRIPT_MODULE = f"{__package__}.predict"
_LIBRARIES = {"cv2", "numpy", "onnxruntime", *sys.stdlib_module_names}
_STAND_INS = dict.fromkeys([("gbray.core.options", "Options"), ("pydantic", "Field")], f"{__package__}.stand_ins")
_HEADER = '''"""The steps before and after the network, copied from gbray's source. Its licence is AGPL-3.0-only."""

from __future__ import annotations
'''


def script_files() -> dict[str, bytes]:
    script, steps = _module(_SCRIPT_MODULE), _Selection()
    borrowed = {name: origin for name, origin in script.origins.items() if origin.startswith("gbray.")}
    steps.attributes |= _attributes(script.tree)
    for name, origin in borrowed.items():
        steps.take(origin, name)
    steps.take_used_methods()
    # An isolated Python does not look beside the script.
    imports = "sys.path.insert(0, str(Path(__file__).resolve().parent))\n"
    imports += f"from {Path(STEPS).stem} import {', '.join(sorted(borrowed))}\n"
    text = re.sub(r"(?m)(^from gbray\..*\n)+", imports, "\n".join(script.lines) + "\n")
    return {SCRIPT: text.encode(), STEPS: steps.source().encode()}


class _Module:
    def __init__(self, source: str) -> None:
        self.lines, self.tree = source.splitlines(), ast.parse(source)
        self.definitions: dict[str, ast.stmt] = {}
        self.origins: dict[str, str] = {}
        """The module that each imported name comes from."""
        self.imports: dict[str, str] = {}
        """The statement that imports it."""
        for node in self.tree.body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._note_import(node)
            elif isinstance(node, ast.FunctionDef | ast.ClassDef):
                self.definitions[node.name] = node
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                targets = (
                    one for one in ast.walk(node) if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store)
                )
                self.definitions |= {target.id: node for target in targets}

    def _note_import(self, node: ast.Import | ast.ImportFrom) -> None:
        origin = node.module if isinstance(node, ast.ImportFrom) else None
        for alias in node.names:
            name = alias.asname or alias.name
            self.origins[name] = origin or alias.name
            self.imports[name] = (f"from {origin} " if origin else "") + f"import {ast.unparse(alias)}"


@cache
def _module(name: str) -> _Module:
    spec = find_spec(name)
    assert spec and spec.origin
    return _Module(Path(spec.origin).read_text(encoding="utf-8"))


class _Selection:
    """Top-level definitions, with all that they use. A class keeps the methods that any of them mentions."""

    def __init__(self) -> None:
        self.taken: dict[str, set[ast.stmt]] = defaultdict(set)
        self.uses: dict[str, set[str]] = defaultdict(set)
        """The modules that must come before each one."""
        self.unused_methods: dict[ast.FunctionDef, str] = {}
        self.attributes, self.imports = set[str](), set[str]()

    def take(self, module: str, name: str) -> None:
        source = _module(module)
        if name in source.definitions:
            self._take_definition(module, source.definitions[name])
        elif name in source.origins:
            origin = _STAND_INS.get((source.origins[name], name), source.origins[name])
            if origin.startswith("gbray."):
                self.uses[module].add(origin)
                self.take(origin, name)
            elif origin.partition(".")[0] in _LIBRARIES:
                self.imports.add(source.imports[name])
            else:
                raise ImportError(f"An export cannot use {origin}, which {module} takes {name} from.")

    def take_used_methods(self) -> None:
        while used := [one for one in self.unused_methods if one.name in self.attributes or one.name.endswith("__")]:
            for method in used:
                self._take_names_in(self.unused_methods.pop(method), method)

    def source(self) -> str:
        """One module. A constant that several define alike stands once, and any other clash is an error."""
        parts, texts = [], dict[str, str]()
        order = TopologicalSorter({module: sorted(self.uses[module]) for module in sorted({*self.taken, *self.uses})})
        for module in order.static_order():
            own = {name: node for name, node in _module(module).definitions.items() if node in self.taken[module]}
            for name, node in own.items():
                if texts.setdefault(name, self._text(module, node)) != self._text(module, node):
                    raise ImportError(f"An export needs two definitions of {name}. Rename the one in {module}.")
            if own:
                parts += [f"# From {module}", *dict.fromkeys(texts[name] for name in own)]
        return "\n\n\n".join(["\n".join([_HEADER, *sorted(self.imports)]), *parts]) + "\n"

    def _take_definition(self, module: str, node: ast.stmt) -> None:
        if node in self.taken[module]:
            return
        self.taken[module].add(node)
        for part in ast.iter_child_nodes(node) if isinstance(node, ast.ClassDef) else [node]:
            if part is not node and isinstance(part, ast.FunctionDef):
                self.unused_methods[part] = module
            else:
                self._take_names_in(module, part)

    def _take_names_in(self, module: str, code: ast.AST) -> None:
        self.attributes |= _attributes(code)
        origins = _module(module).origins
        running = set(_without_annotations(code))
        for node in ast.walk(code):
            if isinstance(node, ast.Import | ast.ImportFrom):
                raise ImportError(f"An export cannot follow `{ast.unparse(node)}` inside a function of {module}.")
            # An annotation is never evaluated, but a dataclass looks up the ClassVar in one.
            if isinstance(node, ast.Name) and (node in running or origins.get(node.id) == "typing"):
                self.take(module, node.id)

    def _text(self, module: str, node: ast.stmt) -> str:
        dropped = {number for part in ast.walk(node) if part in self.unused_methods for number in _line_numbers(part)}
        text = "\n".join(_module(module).lines[number] for number in _line_numbers(node) if number not in dropped)
        return re.sub(r"\n{3,}", "\n\n", text).rstrip()


def _line_numbers(node: ast.AST) -> range:
    """From 0, with its decorators."""
    assert isinstance(node, ast.stmt) and node.end_lineno
    return range(min(one.lineno for one in (node, *getattr(node, "decorator_list", ()))) - 1, node.end_lineno)


def _attributes(code: ast.AST) -> set[str]:
    """Any string may be one, for `getattr`."""
    named = {node.attr for node in ast.walk(code) if isinstance(node, ast.Attribute)}
    return named | {str(node.value) for node in ast.walk(code) if isinstance(node, ast.Constant)}


def _without_annotations(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    annotations = getattr(node, "annotation", None), getattr(node, "returns", None)
    for child in ast.iter_child_nodes(node):
        if child not in annotations:
            yield from _without_annotations(child)
