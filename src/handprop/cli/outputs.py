"""Where `train` writes, such that no earlier file is lost."""

import shutil
from pathlib import Path
from typing import NamedTuple

from handprop import model_file
from handprop.storage import save
from handprop.tables.model import TableModel
from handprop.views.text import note


class Destination(NamedTuple):
    path: Path
    is_chosen: bool  # by the user, who then means to replace an earlier model

    @classmethod
    def of(cls, out: str | None, source: str | None) -> "Destination":
        """Refuse now, not after training, a place that cannot or should not be written."""
        stem = "model" if source in (None, "-") else Path(source or "").stem
        path = Path(f"{stem}.safetensors" if out is None else out)
        model_file.expect_writable(path)
        return cls(path, out is not None)

    def _beside(self, word: str) -> Path:
        return self.path.with_name(f"{self.path.stem}.{word}{self.path.suffix}")

    def save(self, model: TableModel) -> None:
        if self.path.exists() and not self.is_chosen:
            note(f"Kept the earlier model as {shutil.copy2(self.path, self._beside('previous'))}.")
        save(self.path, model)

    def save_unfinished(self, model: TableModel) -> Path:
        path = self._beside("interrupted") if self.path.exists() else self.path
        save(path, model)
        return path
