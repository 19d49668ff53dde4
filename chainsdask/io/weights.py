"""Pretrained weights, from Hugging Face by name or from a folder."""

import dataclasses
from pathlib import Path

from chainsdask.core.errors import UsageError
from chainsdask.core.method import Bundle
from chainsdask.io.frames import fingerprint
from chainsdask.networks.dinov2 import backbone_arrays

DEFAULT_BACKBONE = "facebook/dinov2-small"
_FILE = "model.safetensors"


@dataclasses.dataclass(frozen=True)
class Weights:
    """Reads a backbone on a worker. The fingerprint makes stored work stale when the file changes."""

    path: Path
    fingerprint: str

    def __call__(self) -> Bundle:
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        try:
            return backbone_arrays(load_file(self.path))
        except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            raise UsageError(f"{self.path}: not the weights of a DINOv2 model ({error!r})") from None


def find_weights(name: str) -> Weights:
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
    return Weights(path, fingerprint(str(path)))
