"""The sequence model in PyTorch. It trains for comparison, and scores with a trained bundle."""

import random
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

functional = torch.nn.functional
rnn = torch.nn.utils.rnn

WIDTH = 128
HIDDEN = 128
HISTORY = 50
SCALE = 14.0
NEGATIVES = 512
DROPOUT = 0.15
OWN_ROW_DROPOUT = 0.2
STEPS_IN_PASS = 150
MOST_STEP_EVENTS = 2048
USERS_AT_ONCE = 256
Likes = NDArray[np.int64]


class Peer:
    def __init__(self, content: NDArray[np.float32]) -> None:
        self.content = torch.from_numpy(content)
        self.own = torch.nn.Embedding(len(content), WIDTH, sparse=True)
        self.projection = torch.nn.Linear(content.shape[1], WIDTH, bias=False)
        self.gru = torch.nn.GRU(WIDTH, HIDDEN)
        self.output = torch.nn.Linear(HIDDEN, WIDTH)
        self.recency = torch.nn.Parameter(0.6 ** torch.arange(HISTORY).repeat(WIDTH, 1, 1))
        torch.nn.init.zeros_(self.own.weight)

    def queries(self, vectors: torch.Tensor, lengths: torch.Tensor, dropout: float) -> torch.Tensor:
        """The histories' vectors lie end to end, and so do the queries after each of them."""
        inputs = functional.dropout(vectors * WIDTH**0.5, dropout)
        mask = torch.arange(int(lengths.max())) < lengths[:, None]
        padded = inputs.new_zeros(*mask.shape, WIDTH).index_put((mask,), inputs)
        packed = rnn.pack_padded_sequence(padded, lengths, batch_first=True, enforce_sorted=False)
        states = rnn.pad_packed_sequence(self.gru(packed)[0], batch_first=True)[0][mask]
        steps = torch.arange(mask.shape[1])
        back = steps[:, None] - steps
        factors = self.recency[:, 0, back.clamp(min=0)] * (back >= 0)
        of_items = torch.einsum("dts,bsd->btd", factors, padded)[mask]
        return functional.normalize(self.output(functional.dropout(states, dropout)) + of_items)

    def loss(
        self, windows: list[Likes], negatives: torch.Tensor, log_weights: torch.Tensor
    ) -> torch.Tensor:
        inputs = torch.from_numpy(np.concatenate([window[:-1] for window in windows]))
        targets = torch.from_numpy(np.concatenate([window[1:] for window in windows]))
        rows, places = torch.cat([inputs, targets, negatives]).unique(return_inverse=True)
        own = self.own(rows) * (torch.rand(len(rows), 1) >= OWN_ROW_DROPOUT)
        vectors = functional.normalize(own + self.projection(self.content[rows]))
        parts = vectors.index_select(0, places).split([len(inputs), len(targets), len(negatives)])
        lengths = torch.tensor([len(window) - 1 for window in windows])
        queries = SCALE * self.queries(parts[0], lengths, DROPOUT)
        right = (queries * parts[1]).sum(1, keepdim=True)
        scores = torch.cat([right, torch.addmm(log_weights, queries, parts[2].T)], 1)
        return functional.cross_entropy(scores, torch.zeros_like(targets))

    def train_once(self, histories: list[Likes]) -> float:
        """One pass. It saves the work of leaving seen items out of the negatives."""
        shared = [
            self.recency,
            *self.projection.parameters(),
            *self.gru.parameters(),
            *self.output.parameters(),
        ]
        optimizers = [
            torch.optim.AdamW(shared, 0.005, fused=True),
            torch.optim.Adagrad(self.own.parameters()),
        ]
        roots = torch.from_numpy(np.bincount(np.concatenate(histories))).float().sqrt()
        cumulative, log_weights = roots.cumsum(0), (roots.sum() / NEGATIVES / roots).log()
        losses = []
        for windows in steps_of(histories):
            negatives = torch.searchsorted(cumulative, torch.rand(NEGATIVES) * cumulative[-1])
            loss = self.loss(windows, negatives, log_weights[negatives])
            loss.backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
            losses.append(loss.item())
        return float(np.mean(losses))

    def ndcg(self, bundle: Path, histories: list[Likes]) -> float:
        """NDCG@10 of each user's last like, among all the items that the user has not seen."""
        weights = load_file(bundle / "weights.safetensors")
        # PyTorch has the reset gate before the update gate.
        gates = torch.arange(3 * HIDDEN).view(3, -1)[[1, 0, 2]].flatten()
        self.gru.weight_ih_l0.data = weights["input"].T[gates]
        self.gru.weight_hh_l0.data = weights["recurrent"].T[gates]
        self.gru.bias_ih_l0.data = weights["input_bias"][0, gates]
        self.gru.bias_hh_l0.data = weights["recurrent_bias"][0, gates]
        self.output.weight.data = weights["output"].T
        self.output.bias.data = weights["output_bias"][0]
        self.recency.data = weights["recency"].T[:, None]
        items = self.content @ torch.from_numpy(np.load(bundle / "projection.npy"))
        items[np.loadtxt(bundle / "items.ids", int)] = torch.from_numpy(
            np.load(bundle / "items.npy")
        )
        items, total = functional.normalize(items), 0.0
        for start in range(0, len(histories), USERS_AT_ONCE):
            some = histories[start : start + USERS_AT_ONCE]
            read = [history[:-1][-HISTORY:] for history in some]
            lengths = torch.tensor([len(rows) for rows in read])
            with torch.no_grad():
                queries = self.queries(items[np.concatenate(read)], lengths, 0.0)
            for history, scores in zip(
                some, (queries[lengths.cumsum(0) - 1] @ items.T).numpy(), strict=True
            ):
                scores[history[:-1]] = -np.inf
                place = (scores >= scores[history[-1]]).sum()
                total += 1 / np.log2(place + 1) if place <= 10 else 0.0
        return total / len(histories)


def steps_of(histories: list[Likes]) -> list[list[Likes]]:
    windows = []
    for history in histories:
        cuts = [*range(0, len(history) - 1, HISTORY), len(history) - 1]
        windows += [history[start : end + 1] for start, end in pairwise(cuts)]
    random.Random(0).shuffle(windows)
    most = min(sum(len(window) - 1 for window in windows) // STEPS_IN_PASS, MOST_STEP_EVENTS)
    steps: list[list[Likes]] = []
    events = most
    for window in windows:
        if events + len(window) - 1 > most:
            steps.append([])
            events = 0
        steps[-1].append(window)
        events += len(window) - 1
    return steps
