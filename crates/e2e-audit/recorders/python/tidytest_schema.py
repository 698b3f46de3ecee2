"""Finds a tool's arguments in its input schema. The Rust and JavaScript versions follow the same rules."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import unquote

Schema = dict[str, object]

# The keywords whose subschemas describe the same object: with a list of them, with one, and with a map.
LISTS, SINGLES, MAPS = ("allOf", "anyOf", "oneOf"), ("then", "else"), ("dependentSchemas", "dependencies")
BRANCHES = frozenset(LISTS + SINGLES + MAPS)


def argument_names(root: object) -> list[str]:
    """The sorted names of the properties that `root` declares, itself or through its branches and references."""
    names: set[str] = set()
    seen: set[int] = set()
    # Each schema comes with its resource, in which its references start.
    pending = [(root, root)]
    while pending:
        schema, resource = pending.pop()
        # References may form a cycle.
        if not isinstance(schema, dict) or id(schema) in seen:
            continue
        seen.add(id(schema))
        if isinstance(own_id := schema.get("$id"), str) and not own_id.startswith("#"):
            resource = schema
        if isinstance(properties := schema.get("properties"), dict):
            # These two schemas forbid the property, so no test could send it.
            names.update(name for name, value in properties.items() if value is not False and value != {"not": {}})
        for keyword in BRANCHES.intersection(schema):
            branches = [schema[keyword]] if keyword in SINGLES else children(schema[keyword])
            pending += [(branch, resource) for branch in branches]
        if isinstance(reference := schema.get("$ref"), str):
            address, _, fragment = reference.partition("#")
            if address:
                resource = next((one for one in objects_in(root) if one.get("$id") == address), None)
            pending.append((locate(resource, unquote(fragment)), resource))
    return sorted(names)


def locate(resource: object, fragment: str) -> object:
    """The schema that `fragment` names, which is a JSON pointer or an anchor."""
    if fragment and not fragment.startswith("/"):
        anchored = (
            one for one in objects_in(resource) if one.get("$anchor") == fragment or one.get("$id") == f"#{fragment}"
        )
        return next(anchored, None)
    found = resource
    for token in fragment.split("/")[1:]:
        if isinstance(found, list):
            found = {str(index): item for index, item in enumerate(found)}
        if not isinstance(found, dict):
            return None
        found = found.get(token.replace("~1", "/").replace("~0", "~"))
    return found


def children(value: object) -> list[object]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def objects_in(value: object) -> Iterator[Schema]:
    """Each JSON object in `value`, at any depth."""
    if isinstance(value, dict):
        yield value
    for child in children(value):
        yield from objects_in(child)
