"""The model folder: a manifest, the tokenizer, one peft adapter for each criterion and a model card."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from jurybox.errors import InputError
from jurybox.scorer.calibration import Calibration
from jurybox.scorer.layout import Layout

FORMAT = 1
LEARNT_PAIRS = "learnt_pairs.npy"  # Beside each adapter: hashes of what it was trained and chosen on.
_MANIFEST = "subjudge.json"


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    layout: Layout
    recipe: dict[str, Any]
    targets: str
    results: dict[str, dict[str, Any]]  # What `Trainer.run` returned for each criterion.

    @classmethod
    def open(cls, path: str | Path) -> Self:
        """From the model folder, or from the run folder that holds it."""
        path = Path(path).absolute()
        for folder in (path, path / "model", path / "train" / "model"):
            if is_model(folder):
                break
        else:
            raise InputError(
                f"{path} is not a model folder: it has no {_MANIFEST}. `jurybox train` writes one."
            )
        try:
            manifest = json.loads((folder / _MANIFEST).read_text("utf-8"))
            if (version := manifest.pop("format")) != FORMAT:
                raise ValueError(f"it has format {version}, and this jurybox reads format {FORMAT}")
            return cls(folder, Layout(**manifest.pop("layout")), **manifest)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"Cannot read {folder / _MANIFEST}: {error}") from error

    @property
    def backbone(self) -> str:
        return self.recipe["backbone"]

    def calibration(self, criterion: str) -> Calibration:
        return Calibration(**self.results[criterion]["calibration"])

    def count_learnt(self, criterion: str, pairs: Iterable[tuple[str, str]]) -> int:
        learnt = np.load(adapter_folder(self.folder, self.layout, criterion) / LEARNT_PAIRS)
        return int(np.isin(pair_hashes(pairs), learnt).sum())

    def write(self) -> None:
        manifest = {"format": FORMAT, **asdict(self)}
        del manifest["folder"]
        (self.folder / _MANIFEST).write_text(json.dumps(manifest, indent=2, ensure_ascii=False), "utf-8")
        (self.folder / "README.md").write_text(self._card(), "utf-8")

    def _card(self) -> str:
        low, high = self.layout.range
        lines = [
            "# SubJudge scorer\n",
            f"LoRA adapters for `{self.backbone}`, trained by jurybox with targets from {self.targets}. "
            f"Scores run from {low:g} to {high:g}, and prompts show up to {self.layout.history} of a "
            "person's rated cases. Load it with `jurybox.Scorer.load(folder)`.",
        ]
        for criterion, result in self.results.items():
            ratings = self.calibration(criterion).ratings
            lines += [
                f"\n## {criterion}\n\n{self.layout.criteria[criterion]}\n",
                f"- Adapter: `{adapter_folder(Path(), self.layout, criterion)}`",
                f"- Examples: {result['training_examples']} training, "
                f"{result['validation_examples']} validation",
                f"- Calibrated on {ratings} held-out ratings"
                if ratings
                else "- Uncalibrated: mapped linearly",
            ]
            for stage, figures in result["stages"].items():
                accuracy = figures["validation_accuracy"]
                lines.append(
                    f"- {stage.upper()}: step {figures['chosen_step']} of {figures['steps']}, validation "
                    f"pairwise accuracy {'not measurable' if accuracy is None else format(accuracy, '.3f')}"
                )
        return "\n".join(lines) + "\n"


def is_model(folder: Path) -> bool:
    return (folder / _MANIFEST).is_file()


def pair_hashes(pairs: Iterable[tuple[str, str]]) -> np.ndarray:
    """One number for each (person, case text)."""
    digests = (hashlib.blake2b(json.dumps(pair).encode(), digest_size=8).digest() for pair in pairs)
    return np.frombuffer(b"".join(digests), "<u8")


def adapter_folder(model: Path, layout: Layout, criterion: str) -> Path:
    """Numbered, because a criterion's name need not be a safe file name.

    peft takes the folder's name for the adapter's, and drops weights if that is also a layer's number.
    """
    return model / "adapters" / f"criterion-{list(layout.criteria).index(criterion)}"
