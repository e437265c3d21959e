"""Other ways to run DenseNet201, against torch at its best, with their set-up time included.

python benchmarks/backends.py FOLDER_OF_JPEGS [NAME...]
"""

import copy
import io
import sys
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import automed
from automed.encoders.compiling import fastest
from automed.encoders.devices import Runtime
from automed.encoders.encoder import build_network
from automed.encoders.forward import embed
from automed.imaging.preprocessing import prepare
from automed.recipe.data import Preprocess
from automed.recipe.schema import Compute
from automed_plugins.backbones.timm_models import DenseNet201

IMAGES, WORKLOAD = 96, 2500


def torch_best(network, samples, images):
    runtime = Runtime.choose(Compute(device="cpu"))
    return lambda: embed(network, samples, runtime)


def torch_float32(network, samples, images):
    return lambda: embed(network, samples, Runtime())


def openvino(network, samples, images):
    runtime = replace(Runtime.choose(Compute(device="cpu")), openvino=True)
    compiled = fastest(network, runtime)
    return lambda: embed(compiled, samples, runtime)


def onnx_runtime(network, samples, images):
    import onnxruntime

    file = io.BytesIO()
    torch.onnx.export(network, (images[:4],), file, input_names=["pixels"], dynamo=False)
    session = onnxruntime.InferenceSession(file.getvalue())
    batches = [{"pixels": batch.contiguous().numpy()} for batch in images.split(4)]
    return lambda: np.concatenate([session.run(None, batch)[0] for batch in batches])


def int8(network, samples, images):
    from torch.ao.quantization import get_default_qconfig_mapping, quantize_fx

    body = torch.nn.Sequential(*network.stages, network.pool)
    normalised = (images - network.mean) / network.std
    observed = quantize_fx.prepare_fx(body, get_default_qconfig_mapping("x86"), (normalised[:4],))
    observed(normalised[:16])
    quantised = quantize_fx.convert_fx(observed)
    return lambda: torch.cat([quantised(batch) for batch in normalised.split(4)]).numpy()


def torch_compile(network, samples, images):
    runtime, compiled = Runtime.choose(Compute(device="cpu")), torch.compile(network)

    def run(images=images):
        with runtime.autocast():
            return torch.cat([compiled(batch) for batch in images.split(8)]).numpy()

    run(images[:8])
    return run


def main(folder, *names):
    files = sorted(Path(folder).rglob("*.jpg"))
    files = files[:: len(files) // IMAGES][:IMAGES]
    samples = [prepare([automed.read_image(file)], 224, Preprocess()) for file in files]
    images = Runtime().images([views[0] for views in samples])
    network = Runtime().place(build_network(DenseNet201(), 2, 0))
    network.head = torch.nn.Identity()
    reference, baseline = torch.tensor(np.vstack(embed(network, samples, Runtime()))), None
    print(f"| way | set-up, s | images/s | gain on {WORKLOAD:,} images | least cosine |")
    for way in (torch_best, torch_float32, openvino, onnx_runtime, int8, torch_compile):
        if names and way.__name__ not in ("torch_best", *names):
            continue
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            given, began = copy.deepcopy(network), time.perf_counter()
            run = way(given, samples, images)
            ready = time.perf_counter()
            features = np.vstack(run())
        rate = IMAGES / (time.perf_counter() - ready)
        whole = ready - began + WORKLOAD / rate
        baseline = baseline or whole
        cosine = torch.cosine_similarity(torch.tensor(features), reference).min()
        print(
            f"| {way.__name__} | {ready - began:.0f} | {rate:.1f} | {baseline / whole:.2f}× "
            f"| {cosine:.4f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
