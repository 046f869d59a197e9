"""Trains a small SASRec with RecBole, and saves RecBole's own top ten for some histories.

EVENTS is a CSV file with the columns `user` and `item`, oldest first. It writes the checkpoint and
the dataset under saved/, and the top tens to top-ten.jsonl.
"""

import argparse
import csv
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.interaction import Interaction
from recbole.model.sequential_recommender import SASRec
from recbole.trainer import Trainer
from recbole.utils import init_seed

LENGTH = 20
COMPARED_USERS = 200
SETTINGS = {
    "data_path": "dataset",
    "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
    # The checkpoint has no ids, and the exporter takes them from this file.
    "save_dataset": True,
    "train_neg_sample_args": None,
    "MAX_ITEM_LIST_LENGTH": LENGTH,
    "inner_size": 128,
    "hidden_dropout_prob": 0.2,
    "attn_dropout_prob": 0.0,
    "train_batch_size": 256,
    "learning_rate": 0.002,
    "epochs": 2,
}


def read_histories(events: Path) -> dict[str, list[str]]:
    histories = defaultdict(list)
    with events.open(newline="") as file:
        for event in csv.DictReader(file):
            histories[event["user"]].append(event["item"])
    return histories


def train(histories: dict[str, list[str]]) -> tuple[Any, Any]:
    Path("dataset/shop").mkdir(parents=True, exist_ok=True)
    with open("dataset/shop/shop.inter", "w") as file:
        file.write("user_id:token\titem_id:token\ttimestamp:float\n")
        for user, items in histories.items():
            file.writelines(f"{user}\t{item}\t{at}\n" for at, item in enumerate(items))
    config = Config(model="SASRec", dataset="shop", config_dict=SETTINGS)
    init_seed(config["seed"], reproducibility=True)
    dataset = create_dataset(config)
    training, _, _ = data_preparation(config, dataset)
    model = SASRec(config, training.dataset).to(config["device"])
    Trainer(config, model).fit(training)
    return model.cpu().eval(), dataset


def top_ten(model: Any, dataset: Any, history: list[str]) -> dict[str, object]:
    ids = dataset.token2id("item_id", history[-LENGTH:]).tolist()
    fields = {"item_id_list": [ids + [0] * (LENGTH - len(ids))], "item_length": [len(ids)]}
    with torch.no_grad():
        # Row 0 is the padding.
        scores, rows = model.full_sort_predict(Interaction(fields))[0, 1:].topk(10)
    items = dataset.id2token("item_id", rows + 1).tolist()
    return {"history": history, "items": items, "scores": scores.tolist()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=Path, metavar="EVENTS")
    histories = read_histories(parser.parse_args().events)
    model, dataset = train(histories)
    with open("top-ten.jsonl", "w") as file:
        for history in list(histories.values())[:COMPARED_USERS]:
            print(json.dumps(top_ten(model, dataset, history)), file=file)


if __name__ == "__main__":
    main()
