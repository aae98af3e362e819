"""Conversion of JSON values to nodes, so that the config's field types can parse them."""

from collections.abc import Mapping

from pyscheduler.config.yaml_nodes import Node


def build_node(value: object, file: str) -> Node:
    match value:
        case str():
            return Node(file, 0, value, is_quoted=True)
        case Mapping():
            items = value.items()
            return Node(file, 0, {k: (Node(file, 0, k), build_node(v, file)) for k, v in items})
        case list() | tuple():
            return Node(file, 0, [build_node(item, file) for item in value])
        case None:
            return Node(file, 0, "")
    return Node(file, 0, str(value).lower())
