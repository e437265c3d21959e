"""The names of the common families of networks in a paper, and the works to cite for them."""

TIMM = "Wightman R. PyTorch Image Models. 2019. doi:10.5281/zenodo.4414861."

# By a part of the model's name. The first that fits counts.
_FAMILIES = {
    "dinov2": (
        "a DINOv2 vision transformer",
        "Oquab M, Darcet T, Moutakanni T, et al. DINOv2: learning robust visual features without "
        "supervision. Transactions on Machine Learning Research 2024.",
    ),
    "convnext_": (
        "a ConvNeXt",
        "Liu Z, Mao H, Wu CY, Feichtenhofer C, Darrell T, Xie S. A ConvNet for the 2020s. "
        "CVPR 2022.",
    ),
    "densenet": (
        "a DenseNet",
        "Huang G, Liu Z, van der Maaten L, Weinberger KQ. Densely connected convolutional "
        "networks. CVPR 2017.",
    ),
    "efficientnet_b": (
        "an EfficientNet",
        "Tan M, Le QV. EfficientNet: rethinking model scaling for convolutional neural networks. "
        "ICML 2019.",
    ),
    "mobilenetv3": (
        "a MobileNetV3",
        "Howard A, Sandler M, Chu G, et al. Searching for MobileNetV3. ICCV 2019.",
    ),
    "resnet": (
        "a ResNet",
        "He K, Zhang X, Ren S, Sun J. Deep residual learning for image recognition. CVPR 2016.",
    ),
}


def family(model: str) -> tuple[str, list[str]]:
    """A phrase for one of timm's models, and the works to cite."""
    architecture = model.partition(".")[0]
    for part, (phrase, work) in _FAMILIES.items():
        if architecture.startswith(part) or architecture.endswith(f"_{part}"):
            return f"{phrase} ({model})", [work, TIMM]
    return f"the network {model}", [TIMM]
