"""Where `train` writes, such that no earlier file is lost."""

import itertools
import shutil
from pathlib import Path
from typing import NamedTuple

from handprop.saving import save
from handprop.storage.container import expect_writable
from handprop.tables.model import TableModel
from handprop.views.text import note


class Destination(NamedTuple):
    path: Path
    is_chosen: bool  # by the user, who then means to replace an earlier model

    @classmethod
    def of(cls, out: str | None, source: str | None) -> Destination:
        """Refuse now, not after training, a place that cannot or should not be written."""
        name = Path("model" if source in (None, "-") else str(source))
        if name.suffix.lower() in (".gz", ".bz2", ".xz", ".zip") and Path(name.stem).suffix:
            name = Path(name.stem)
        path = Path(f"{name.stem}.safetensors" if out is None else out)
        expect_writable(path)
        return cls(path, out is not None)

    def _beside(self, word: str) -> Path:
        return self.path.with_name(f"{self.path.stem}.{word}{self.path.suffix}")

    def _unused(self, word: str) -> Path:
        numbered = (self._beside(f"{word}-{number}") for number in itertools.count(1))
        return next(p for p in itertools.chain([self._beside(word)], numbered) if not p.exists())

    def save(self, model: TableModel) -> None:
        if self.path.exists() and not self.is_chosen:
            previous = self._beside("previous")
            if previous.exists():
                previous.rename(self._unused("previous"))
            note(f"Kept the earlier model as {shutil.copy2(self.path, previous)}.")
        save(self.path, model)

    def save_unfinished(self, model: TableModel) -> Path:
        path = self._unused("interrupted") if self.path.exists() else self.path
        save(path, model)
        return path
