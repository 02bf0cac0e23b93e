from .act.reasons import Reasons
from .model import TableModel
from .notes import Note, TableWarning
from .pipeline import TrainedTable, train
from .settings import Settings

__all__ = ["Note", "Reasons", "Settings", "TableModel", "TableWarning", "TrainedTable", "train"]
