import json
import os
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import require_dataset, save_synthetic_crop
from PIL import Image
from safetensors.numpy import load_file

import resight
from resight import ResightError
from resight.datasets.synthetic import draw_fence_occluder, draw_synthetic_person
from resight.model_card import EmbedderArchitecture
from resight.model_registry import BUNDLED_EMBEDDER_DIRECTORY

CROPS = [draw_synthetic_person(identity, 0) for identity in range(33)]


@pytest.mark.parametrize("count", [0, 1, 2, 33])
def test_embeddings_are_normalized_for_any_batch_size(model, count):
    embeddings = model.embed(CROPS[:count])
    assert (embeddings.shape, embeddings.dtype) == ((count, 384), np.float32)
    assert np.linalg.norm(embeddings, axis=1) == pytest.approx(np.ones(count), abs=1e-5)


def test_path_pil_and_array_inputs_give_same_embedding(model, tmp_path):
    path = save_synthetic_crop(tmp_path / "a.png", 0)
    inputs = [path, str(path), Image.open(path), np.asarray(CROPS[0]), np.asarray(CROPS[0])[None]]
    assert len({model.embed(image).tobytes() for image in inputs}) == 1
    with pytest.raises(ResightError, match="uint8"):
        model.embed(np.asarray(CROPS[0]) / 255)


def test_embedding_is_independent_of_batch_and_thread(model):
    with ThreadPoolExecutor(4) as pool:
        unbatched = np.concatenate(list(pool.map(model.embed, CROPS)))
    np.testing.assert_allclose(unbatched, model.embed(CROPS), atol=1e-6)


def test_exif_rotated_and_16_bit_files_match_plain_copy(model, tmp_path):
    gray = CROPS[0].convert("L")
    Image.fromarray(np.asarray(gray).astype(np.uint16) * 257).save(tmp_path / "16-bit.png")
    exif = Image.Exif()
    exif[0x0112] = 8
    rotated = CROPS[0].transpose(Image.Transpose.ROTATE_270)
    rotated.save(tmp_path / "rotated.jpg", exif=exif, quality=100, subsampling=0)
    from_16_bit, from_8_bit, from_rotated, from_original = model.embed(
        [*sorted(tmp_path.iterdir())[:1], gray, tmp_path / "rotated.jpg", CROPS[0]]
    )
    assert (from_16_bit == from_8_bit).all()
    assert from_rotated @ from_original > 0.99


@pytest.mark.slow
def test_memory_is_bounded_for_20000_paths(tiny_model, tmp_path):
    Image.new("RGB", (8, 16)).save(tmp_path / "a.bmp")
    model = resight.load_model(tiny_model, "cpu")
    model.embed(CROPS[0])
    tracemalloc.start()
    embeddings = model.embed([tmp_path / "a.bmp"] * 20_000)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(embeddings) == 20_000
    assert peak_bytes < 2 * embeddings.nbytes + 5e6  # the decoded crops alone would be 123 MB


def test_int8_is_accurate_without_vnni(model, synthetic_dataset, tmp_path):
    command = [
        sys.executable,
        "-m",
        "resight",
        "embed",
        synthetic_dataset,
        "--out",
        tmp_path / "avx2.npz",
    ]
    subprocess.run(command, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True)
    native_embeddings = resight.embed(synthetic_dataset, model=model).embeddings
    assert (np.load(tmp_path / "avx2.npz")["embeddings"] * native_embeddings).sum(1).min() > 0.99
    int8_tensors = [
        tensor
        for tensor in load_file(BUNDLED_EMBEDDER_DIRECTORY / "weights.safetensors").values()
        if tensor.dtype == np.int8
    ]
    assert 2 * 255 * max(int(np.abs(tensor).max()) for tensor in int8_tensors) < 2**15


def test_visibility_decreases_under_occlusion(model):
    unoccluded, occluded = (
        model.compute_outputs(crops, ["visibility"])[0]
        for crops in (CROPS, map(draw_fence_occluder, CROPS))
    )
    assert unoccluded.mean() > 0.85
    assert occluded.mean() == pytest.approx(0.5, abs=0.15)


def test_renamed_model_directory_loads(tiny_model, tmp_path):
    renamed = resight.load_model(shutil.copytree(tiny_model, tmp_path / "resnet50_final"))
    assert (renamed.embed(CROPS[0]) == resight.load_model(tiny_model).embed(CROPS[0])).all()


def edit_card(directory, **overrides):
    card = json.loads((directory / "model.json").read_text())
    card["architecture"] |= overrides.pop("architecture", {})
    (directory / "model.json").write_text(json.dumps(card | overrides))


@pytest.mark.parametrize(
    ("corrupt_model", "expected_error"),
    [
        (shutil.rmtree, "not a model"),
        (
            lambda directory: (directory / "weights.safetensors").unlink(),
            "weights.safetensors is missing",
        ),
        (
            lambda directory: shutil.copy(BUNDLED_EMBEDDER_DIRECTORY / "model.onnx", directory),
            "another model's",
        ),
        (lambda directory: (directory / "model.json").write_text("{"), "corrupt"),
        (lambda directory: edit_card(directory, architecture={"backbone": "resnet18"}), "resnet18"),
        (lambda directory: edit_card(directory, format_version=99, new=1), "upgrade resight"),
    ],
)
def test_invalid_model_directory_is_rejected(tiny_model, tmp_path, corrupt_model, expected_error):
    directory = shutil.copytree(tiny_model, tmp_path / "model")
    corrupt_model(directory)
    with pytest.raises(ResightError, match=expected_error):
        resight.load_model(directory)


def test_missing_weight_raises_error(tiny_model):
    from safetensors.torch import load_file

    from resight.networks.weights import build_network, load_weights

    tensors = load_file(tiny_model / "weights.safetensors")
    del tensors["neck.norm.weight"]
    with pytest.raises(ResightError, match=r"neck\.norm\.weight"):
        load_weights(build_network(EmbedderArchitecture("test_vit", 64, 32)), tensors)


def test_bundled_model_size_and_license(model):
    assert sum(path.stat().st_size for path in BUNDLED_EMBEDDER_DIRECTORY.iterdir()) < 25e6
    assert ("Market-1501", "research use only") in {
        (source.name, source.license) for source in model.card.trained_on
    }


@pytest.mark.parametrize(
    ("protocol", "min_rank1"), [("occluded", 0.8), ("occluded-031-060", 0.75), ("partial", 0.87)]
)
def test_bundled_model_rank1_on_partial_reid(model, protocol, min_rank1):
    scores = resight.evaluate(require_dataset("partial_reid"), protocol=protocol, model=model)
    assert scores.rank1 >= min_rank1
