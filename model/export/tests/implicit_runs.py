"""Trains tiny models with implicit, and asks it for its own scores."""

import numpy as np
from scipy.sparse import csr_matrix

ITEMS = [f"P{number}" for number in range(100, 140)]
USERS = [f"u{number}" for number in range(25)]


def train(model, folder):
    generator = np.random.default_rng(0)
    shape = (len(USERS), len(ITEMS))
    weights = generator.integers(1, 4, shape) * (generator.random(shape) < 0.2)
    model.fit(csr_matrix(weights.astype(np.float32)), show_progress=False)
    model.save(str(folder / "model.npz"))
    (folder / "item_ids.txt").write_text("\n".join(ITEMS) + "\n")
    (folder / "user_ids.txt").write_text("\n".join(USERS) + "\n")


def stored_user_cases(model):
    return [{"user": USERS[row]} | _scores(model, row, None, ITEMS) for row in (0, 7, 24)]


def fold_in_cases(model):
    histories: list[list[tuple[str, float]]] = [
        [("P100", 1)],
        [("P139", 1), ("P105", 1), ("P120", 1)],
        [("P101", 1), ("P102", 1), ("P101", 1)],
        [("P110", 4.5), ("P111", 0.25)],
        [("P112", 2), ("P113", -1), ("P114", 1)],
        [(item, 1) for item in ITEMS[:30]],
    ]
    cases = []
    for history in histories:
        weights = np.zeros((1, len(ITEMS)), np.float32)
        for item, weight in history:
            weights[0, ITEMS.index(item)] += weight
        # A server never returns a disliked item.
        candidates = [item for item, weight in zip(ITEMS, weights[0], strict=True) if weight >= 0]
        entries = [
            item if weight == 1 else {"id": item, "weight": weight} for item, weight in history
        ]
        cases.append({"history": entries} | _scores(model, 0, csr_matrix(weights), candidates))
    return cases


def _scores(model, user, history, candidates):
    rows, scores = model.recommend(
        user,
        history,
        N=len(ITEMS),
        filter_already_liked_items=False,
        recalculate_user=history is not None,
    )
    by_item = {ITEMS[row]: round(float(score), 7) for row, score in zip(rows, scores, strict=True)}
    return {"candidates": candidates, "scores": [by_item[item] for item in candidates]}
