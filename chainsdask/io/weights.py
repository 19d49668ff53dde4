"""Pretrained weights, from Hugging Face by name or from a folder."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.io.stamps import stamp_of

_FILE = "model.safetensors"


@dataclasses.dataclass(frozen=True)
class WeightsFile:
    """Fits `core.method.Weights`. The stamp makes stored work stale when the file changes."""

    path: Path
    stamp: str

    def __str__(self) -> str:
        return str(self.path)

    def read(self) -> Mapping[str, np.ndarray]:
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        try:
            return load_file(self.path)
        except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            raise UsageError(f"{self.path}: it cannot be read as a network's weights ({error!r})") from None


def find_weights(name: str) -> WeightsFile:
    """The weights in the folder `name`, or else those of that name on Hugging Face, which are downloaded once."""
    try:
        import safetensors  # noqa: F401
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise UsageError('--descriptor network needs an extra: install "chainsdask[network]"') from None
    try:
        path = Path(name, _FILE).absolute() if Path(name).is_dir() else Path(hf_hub_download(name, _FILE))
    except Exception as error:  # Its errors have no common base, and differ between its HTTP libraries.
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(f"backbone {name}: not a folder, and not to be had from Hugging Face: {cause}") from None
    if not path.is_file():
        raise UsageError(f"backbone {name}: there is no {_FILE} in that folder")
    return WeightsFile(path, stamp_of(str(path)))
