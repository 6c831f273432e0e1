"""A model file: a NumPy .npz archive of plain arrays, one of which holds JSON. No pickle."""

import json
import zipfile
from importlib import import_module
from pathlib import Path

import numpy as np

from partsmodel._checks import numbers, real
from partsmodel._files import StrPath, atomic_path
from partsmodel.datasets.skeleton import Skeleton
from partsmodel.errors import InputError
from partsmodel.features.maps import Features
from partsmodel.pose.calibration import Calibration
from partsmodel.pose.predictor import Predictor

FORMAT, VERSION = "partsmodel", 1
MAX_BYTES = 2**30  # unpacked
SHIPPED = Path(__file__).with_name("pretrained")
_KINDS = {"mixture": ("mixture", "MixtureModel"), "limbs": ("limbs", "LimbsModel")}


def save_model(predictor: Predictor, path: StrPath) -> None:
    """Write the file whole or not at all."""
    settings, arrays = predictor.model.state()
    calibration = predictor.calibration
    header = {
        "format": FORMAT,
        "version": VERSION,
        "kind": predictor.model.kind,
        "keypoints": predictor.skeleton.names,
        "limbs": predictor.skeleton.edges,
        "category_id": predictor.category_id,
        "parameters": predictor.parameters,
        "training": predictor.training,
        "threshold": calibration.threshold,
        "sure": calibration.sure,
        "model": settings,
    }
    text = json.dumps(header, allow_nan=False, default=np.generic.item)
    arrays |= {
        "header": np.frombuffer(text.encode(), np.uint8),
        "confidence_slopes": calibration.slopes,
        "confidence_intercepts": calibration.intercepts,
    }
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def model_path(name: StrPath) -> Path:
    """The file itself if there is one, else the shipped model of that name."""
    shipped = {path.stem: path for path in SHIPPED.glob("*.npz")}
    return Path(name) if Path(name).is_file() else shipped.get(str(name), Path(name))


def load_model(path: StrPath, features: Features | None = None) -> Predictor:
    """Open a model file, or a shipped model by its name."""
    if not model_path(path).is_file():
        raise InputError(f"{path}: no such model file")
    with model_path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise InputError(f"{path}: not a partsmodel model")
        try:
            with zipfile.ZipFile(file) as archive:
                return _predictor(_arrays(archive), features)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except Exception as error:  # damage shows as almost anything, from zlib to a missing key
            raise InputError(f"{path}: the model file is cut short or damaged") from error


def _arrays(archive: zipfile.ZipFile) -> dict[str, np.ndarray]:
    if "header.npy" not in archive.namelist():
        raise InputError("not a partsmodel model")
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise InputError(f"it unpacks to more than the limit of {MAX_BYTES:,} bytes")
    return {
        name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
        for name in archive.namelist()
    }


def _predictor(arrays: dict[str, np.ndarray], features: Features | None) -> Predictor:
    header = json.loads(arrays["header"].tobytes())
    if header.get("format") != FORMAT:
        raise InputError("not a partsmodel model")
    if header["version"] > VERSION:
        raise InputError(
            f"it has format version {header['version']}, and this partsmodel reads up to "
            f"{VERSION}: upgrade partsmodel"
        )
    module, name = _KINDS[header["kind"]]
    kind = getattr(import_module(f"partsmodel.pose.{module}"), name)
    model = kind.from_state(header["model"], arrays, features)
    skeleton = Skeleton(tuple(header["keypoints"]), tuple(map(tuple, header["limbs"])))
    slopes, intercepts = (
        numbers(arrays[f"confidence_{name}"], "the confidence model", (1,))
        for name in ("slopes", "intercepts")
    )
    if model.shape != (len(skeleton.names), len(slopes) - 1) or model.shape[0] != len(intercepts):
        raise InputError("the model does not fit its keypoints")
    threshold, sure = (real(header[name], "a threshold", -1e30) for name in ("threshold", "sure"))
    return Predictor(
        skeleton,
        int(header["category_id"]),
        model,
        Calibration(threshold, slopes, intercepts, sure),
        dict(header["parameters"]),
        dict(header["training"]),
    )
