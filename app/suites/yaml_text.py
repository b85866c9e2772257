"""From YAML to the JSON that is posted. Aliases are measured before they are written out."""

import json
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import ConstructorError, SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from app.schemas.limits import MOST_VALUES, Size
from app.suites.expansion import MOST_SUITE_CHARACTERS
from ops.errors import SpecError

_TAG = "tag:yaml.org,2002:"


class _Json(SafeConstructor):
    """JSON has no dates."""


class _Text(SafeConstructor):
    """Each scalar stays as it was typed."""


_Json.add_constructor(f"{_TAG}timestamp", SafeConstructor.construct_yaml_str)
for _kind in ("timestamp", "int", "float", "bool"):
    _Text.add_constructor(_TAG + _kind, SafeConstructor.construct_yaml_str)


class YamlSuite:
    """Raises `SpecError`, and whatever the parser does."""

    def __init__(self, content: bytes) -> None:
        self._yaml = YAML(typ="safe", pure=True)
        self._root = root = self._yaml.compose(content)
        self._sizes: dict[int, Size | None] = {}
        """None while a node is being visited."""
        if not isinstance(root, MappingNode):
            if root is not None:
                raise SpecError("suite", f"expected fields such as `cases`, got a {root.id}")
            return
        # These only hold anchors, which count where they are used.
        root.value = [(key, value) for key, value in root.value if not (key.id == "scalar" and key.value[:2] == "x-")]
        size = self._prepared(root)
        if size.values > MOST_VALUES or size.characters > MOST_SUITE_CHARACTERS:
            limit = f"{MOST_VALUES:,} values and {MOST_SUITE_CHARACTERS:,} characters"
            raise SpecError("suite", f"with its aliases written out, it passes the limit of {limit}")

    def _prepared(self, node: Node) -> Size:
        """Makes each key text, as in JSON. An alias is its anchor's own node, so each is visited once."""
        if isinstance(node, ScalarNode):
            return Size(0, len(node.value))
        if id(node) not in self._sizes:
            self._sizes[id(node)] = None
            children = node.value
            if isinstance(node, MappingNode):
                node.value = [(_as_key(key), value) for key, value in node.value]
                children = [each for pair in node.value for each in pair]
            sizes = [Size(len(node.value), 0), *map(self._prepared, children)]
            self._sizes[id(node)] = Size(*map(sum, zip(*sizes, strict=True)))
        if (size := self._sizes[id(node)]) is None:
            raise ConstructorError(problem="an anchor holds an alias of itself", problem_mark=node.start_mark)
        return size

    def json(self) -> str:
        return json.dumps(self._constructed(_Json), default=str)

    def as_text(self) -> Any:
        return self._constructed(_Text)

    def _constructed(self, constructor: type[SafeConstructor]) -> Any:
        return constructor(loader=self._yaml).construct_document(self._root) if self._root else {}


def _as_key(node: Node) -> Node:
    if not isinstance(node, ScalarNode) or node.tag in (f"{_TAG}str", f"{_TAG}merge"):
        return node
    return ScalarNode(f"{_TAG}str", node.value, node.start_mark, node.end_mark)
