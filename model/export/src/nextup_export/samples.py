"""Makes up requests that reach a model's limits, to trace it, verify it and check a server."""

import random
from collections.abc import Sequence
from itertools import islice

from .files import Json, read_records
from .model import Als, Graph, Input, Model

WORDS = ["Canvas", "tent", "with", "lid,", "2-pack", "café", "steel", "Kettle", "(1.5 L)", "for"]
ITEMS = 8
USERS = 5


def sample_texts(most_tokens: int) -> list[str]:
    """The last is longer than `most_tokens`."""
    generator = random.Random(0)
    lengths = [1, 4, 2, 9, 3, 14, 6, most_tokens + 1]
    return [" ".join(generator.choices(WORDS, k=length)) for length in lengths]


def sample_cases(model: Model, items: Sequence[Json] = ()) -> list[Json]:
    """Cases with no scores yet, over `items` or else over made-up ones."""
    generator = random.Random(0)
    items = [item | {"id": str(item["id"])} for item in items] or _items(model, generator)
    users = _user_ids(model)
    cases = []
    for number, length in enumerate(_history_lengths(model)):
        case: Json = {}
        if length:
            case["history"] = generator.choices(items, k=length)
        if users and not (length and isinstance(model.user, Als)):
            case["user"] = users[number % len(users)]
        # Every other case leaves its fields to `user_fields`, or to their `missing` values.
        if number % 2 == 0 and (context := _values(_fields(model, "user-field"), generator)):
            case["context"] = context
        cases.append(case | {"candidates": items})
    return cases


def stored_users(model: Model, cases: Sequence[Json]) -> dict[str, Json]:
    named = {case.get("user") for case in cases}
    records = read_records(model.user_fields) if model.user_fields else ()
    return {record["id"]: record for record in records if record["id"] in named}


def _history_lengths(model: Model) -> list[int]:
    if isinstance(model.user, Graph) and model.user.history:
        limit = model.user.history.length
        return [1, 3, 2, limit, limit + 2]
    if isinstance(model.user, Als):
        return [1, 3, 12] + ([0, 0] if model.user.stored else [])
    is_mean = model.item is not None and model.user is None
    return [1 if is_mean else 0] * USERS


def _fields(model: Model, *sources: str) -> list[Input]:
    bindings = (binding for _, graph in model.graphs() for binding in graph.inputs.values())
    return [binding for binding in bindings if binding.source in sources]


def _spread(ids: Sequence[str], count: int) -> list[str]:
    """With the first and the last, where an offset would show."""
    places = {step * (len(ids) - 1) // (count - 1) for step in range(count)}
    return [str(ids[place]) for place in sorted(places)]


def _known_ids(fields: Sequence[Input], count: int) -> list[str]:
    for binding in fields:
        if binding.name == "id" and binding.vocabulary is not None:
            # Line 0 is usually the padding's.
            return _spread(binding.vocabulary, count + 1)[1:]
    return []


def _user_ids(model: Model) -> list[str]:
    if model.user_table is not None:
        return _spread(model.user_table.ids, USERS)
    records = islice(read_records(model.user_fields), USERS) if model.user_fields else ()
    return _known_ids(_fields(model, "user-field"), USERS) or [user["id"] for user in records]


def _items(model: Model, generator: random.Random) -> list[Json]:
    fields = _fields(model, "item-field", "history-field")
    table = model.item_table
    if isinstance(model.item, Graph) or table is None:
        known = _spread(table.ids, ITEMS // 2) if table else _known_ids(fields, ITEMS // 2)
        ids = known + [f"sample-{number}" for number in range(ITEMS - len(known))]
    else:
        ids = _spread(table.ids, ITEMS)
    items = [{"id": name} | _values(fields, generator) for name in ids]

    recipes = [graph.tokens for _, graph in model.graphs() if graph.tokens]
    names = dict.fromkeys(name for recipe in recipes for name in recipe.fields() if name != "id")
    texts = sample_texts(max(map(_longest_group, model.graphs()), default=0))
    for number, (item, text) in enumerate(zip(items, texts, strict=False)):
        # The first item lacks all but one attribute.
        for name in islice(names, 1 if number == 0 else None):
            item.setdefault(name, text)
    return items


def _longest_group(named: tuple[str, Graph]) -> int:
    recipe = named[1].tokens
    return max(group.max_tokens or recipe.max_tokens for group in recipe.groups) if recipe else 0


def _values(fields: Sequence[Input], generator: random.Random) -> Json:
    values: Json = {}
    for binding in fields:
        if binding.name in (None, "id") or generator.random() < 0.15:
            continue
        drawn = [_value(binding, generator) for _ in range((binding.length or 0) + 1)]
        listed = drawn[: generator.randint(1, len(drawn))]
        values[str(binding.name)] = listed if binding.length else drawn[0]
    return values


def _value(binding: Input, generator: random.Random) -> str | float:
    if binding.vocabulary is not None:
        return str(binding.vocabulary[generator.randrange(len(binding.vocabulary))])
    if not binding.element.is_floating_point:
        # It may index a table of any size, in which only `missing` is sure to be.
        return binding.missing
    return round(binding.missing + generator.uniform(0, 2) * (1 + abs(binding.missing) / 1000), 2)
