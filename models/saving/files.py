"""A forecaster as files: JSON and safetensors, with no pickle, and the source of a user's model."""

import json
from dataclasses import dataclass
from typing import Self

import safetensors.torch
from torch import Tensor

from cyclecast.models.errors import UserError
from cyclecast.models.saving import format_1
from cyclecast.models.saving.card import FORMAT, Card

CARD, TENSORS = "card.json", "weights.safetensors"


@dataclass(frozen=True)
class Saved:
    card: Card
    tensors: dict[str, Tensor]
    source: bytes | None

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> Self:
        card = json.loads(files[CARD])
        if (stored := card["format"]) > FORMAT:
            raise UserError(f"This model has format {stored}, from a newer cyclecast. Upgrade it.")
        tensors = safetensors.torch.load(files[TENSORS])
        if stored == 1:
            format_1.upgrade(card, tensors)
        return cls(
            Card.model_validate_json(json.dumps(card)), tensors, files.get(f"{card['model']}.py")
        )

    def files(self) -> dict[str, bytes]:
        tensors = {name: each.cpu().contiguous().clone() for name, each in self.tensors.items()}
        files = {
            CARD: self.card.model_dump_json(indent=1).encode(),
            TENSORS: safetensors.torch.save(tensors),
        }
        return files | ({f"{self.card.model}.py": self.source} if self.source else {})
