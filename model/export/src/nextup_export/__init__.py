"""Turns a trained recommender into a bundle that Nextup serves."""

from .bundle import export
from .errors import ExportError
from .model import Als, Graph, History, Input, Model, Score, Table
from .recipe import Group, Piece, Recipe

__all__ = [
    "Als",
    "ExportError",
    "Graph",
    "Group",
    "History",
    "Input",
    "Model",
    "Piece",
    "Recipe",
    "Score",
    "Table",
    "export",
]
