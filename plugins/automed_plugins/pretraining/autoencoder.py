"""CORONA-Net's re-initialisation: the network first learns as the encoder of an autoencoder."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import automed

if TYPE_CHECKING:
    from torch import Tensor, nn


class Reinitialisation(automed.Pretraining):
    """Learn to reproduce the images through a bottleneck of one number for each class."""

    name = "autoencoder"
    activation: Literal["tanh", "relu", "leaky_relu", "maxout", "siren"] = "tanh"
    """The activation that follows each of the decoder's layers."""

    def objective(self, network: automed.Network) -> nn.Module:
        """The mean squared error of the reconstruction."""
        from automed_plugins.pretraining.decoder import Autoencoder

        return Autoencoder(network, self.activation)

    def exhibits(self, objective: nn.Module, images: Tensor) -> list[automed.Exhibit]:
        """Some validation images above their reconstructions."""
        strips = {"image": images, "reconstruction": objective.reconstruct(images)}  # type: ignore[operator]
        shown = {name: strip.permute(0, 2, 3, 1).cpu().numpy() for name, strip in strips.items()}
        return [automed.Pictures("Reconstructions", shown)]

    def in_prose(self) -> automed.Prose:
        """For the report's methods."""
        return automed.Prose(
            "reconstructing the images as the encoder of an autoencoder",
            references=[
                "Elbishlawi S, Abdelpakey MH, Shehata MS, Mohamed MM. CORONA-Net: diagnosing "
                "COVID-19 from X-ray images using re-initialization and classification "
                "networks. J Imaging 2021;7(5):81.",
            ],
        )


@automed.hookimpl
def automed_pretraining() -> list[type[automed.Pretraining]]:
    """Re-initialisation."""
    return [Reinitialisation]
