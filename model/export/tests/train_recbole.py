"""Makes checkpoints/recbole: tiny models trained by RecBole, with RecBole's own scores.

RecBole needs NumPy 1, so this runs in an environment of its own:
pip install recbole==1.2.1 'numpy<2' 'pandas<3'
"""

import contextlib
import json
import random
import shutil
import tempfile
from pathlib import Path

import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.interaction import Interaction
from recbole.utils import get_model, get_trainer, init_seed

TARGET = Path(__file__).parent.resolve() / "checkpoints/recbole"
ITEMS = [f"P{number}" for number in range(100, 130)]
LENGTH = 7
COMMON = {
    "data_path": "data",
    "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
    "save_dataset": True,
    "epochs": 3,
    "learning_rate": 0.05,
    "MAX_ITEM_LIST_LENGTH": LENGTH,
    "use_gpu": False,
}
SEQUENTIAL: dict[str, object] = {"train_neg_sample_args": None}
MODELS: dict[str, dict[str, object]] = {
    "SASRec": SEQUENTIAL | {"hidden_size": 12, "inner_size": 20, "n_heads": 3, "n_layers": 2},
    "GRU4Rec": SEQUENTIAL | {"embedding_size": 8, "hidden_size": 10, "num_layers": 2},
    "BPR": {"embedding_size": 6},
}


def write_events(generator):
    Path("data/shop").mkdir(parents=True)
    lines = ["user_id:token\titem_id:token\ttimestamp:float"]
    for user in range(20):
        lines += [f"u{user}\t{item}\t{at}" for at, item in enumerate(generator.sample(ITEMS, 12))]
    Path("data/shop/shop.inter").write_text("\n".join(lines) + "\n")


def train(name):
    config = Config(model=name, dataset="shop", config_dict=COMMON | MODELS[name])
    init_seed(config["seed"], reproducibility=True)
    dataset = create_dataset(config)
    training, _, _ = data_preparation(config, dataset)
    model = get_model(name)(config, training.dataset)
    trainer = get_trainer(config["MODEL_TYPE"], name)(config, model)
    trainer.fit(training)
    shutil.copyfile(trainer.saved_model_file, TARGET / f"{name}.pth")
    return model.eval(), dataset


def scored(model, dataset, request):
    if "user" in request:
        fields = {"user_id": [dataset.token2id("user_id", request["user"])]}
    else:
        ids = dataset.token2id("item_id", request["history"][-LENGTH:]).tolist()
        fields = {"item_id_list": [ids + [0] * (LENGTH - len(ids))], "item_length": [len(ids)]}
    with torch.no_grad():
        scores = model.full_sort_predict(Interaction(fields)).flatten()
    in_order = scores[dataset.token2id("item_id", ITEMS)].tolist()
    return request | {"candidates": ITEMS, "scores": [round(score, 7) for score in in_order]}


def main():
    generator = random.Random(0)
    TARGET.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_events(generator)
        for name in MODELS:
            model, dataset = train(name)
            lengths = (1, 2, 4, LENGTH, LENGTH + 1, 20)
            histories = [{"history": generator.choices(ITEMS, k=length)} for length in lengths]
            requests = [{"user": f"u{n}"} for n in (0, 9, 19)] if name == "BPR" else histories
            lines = (json.dumps(scored(model, dataset, request)) + "\n" for request in requests)
            (TARGET / f"{name}.jsonl").write_text("".join(lines))
        for saved in Path("saved").glob("*Dataset.pth"):
            shutil.copyfile(saved, TARGET / saved.name)


if __name__ == "__main__":
    main()
