"""Every bundled component, with options that make it tiny."""

from automed_plugins.classifiers.svm_knn_bank import PRESETS

RESNET = {"use": "preact_resnet", "size": 32, "blocks": [1], "filters": 4}
SMALL = {"size": 32, "weights": "none"}
SEARCH = {"trials": 1, "space": {"train.batch": [8, 9]}}
OTHERS = ("softmax", "logistic", "kernel_ridge", "ensemble", "svm_knn_bank")
OPTIONS = {
    "backbone": {
        "preact_resnet": RESNET,
        "fused": {"members": [RESNET, RESNET | {"size": 16}]},
        "timm": SMALL | {"model": "test_resnet"},
        "densenet201": SMALL | {"model": "densenet121"},
        "convnext": SMALL | {"model": "test_convnext"},
        "dinov2": SMALL | {"model": "test_vit"},
        "efficientnet": SMALL | {"model": "test_efficientnet"},
        "mobilenet": SMALL | {"model": "mobilenetv3_small_050"},
        "huggingface": SMALL | {"config": {"library": "timm", "architecture": "test_vit"}},
        "squeezenet": SMALL,
        "corona_net": SMALL,
    },
    "pretraining": {"none": {}, "autoencoder": {"epochs": 1}, "simclr": {"epochs": 1}},
    "selector": {
        "none": {},
        "aco": {"iterations": 1, "ants": 2},
        "top_k": {"keep": 5},
        "mrmr": {"keep": 5},
    },
    "classifier": {name: {} for name in (*OTHERS, *(preset.name for preset in PRESETS))},
    "optimizer": {
        "none": {},
        "random": SEARCH,
        "tpe": SEARCH,
        "three_step": SEARCH,
        "planner": {"trials": 1, "space": {"backbone.size": [32]}},
    },
    "pooling": {
        "mean": {},
        "max": {},
        "top_k": {},
        "attention": {"steps": 3},
        "patches": {"least_steps": 1, "epochs": 1},
        "lesion": {},
    },
    "decoder": {"auto": {}, "patches": {"width": 8}, "unet": {"width": 4, "members": 2}},
}
