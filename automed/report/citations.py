"""Numbered references, and the works behind automed's own statistics."""

from collections.abc import Sequence

from automed.plugin.prose import Prose

BOOTSTRAP = "Rubin DB. The Bayesian bootstrap. Ann Stat 1981;9:130-134."
HALF_SAMPLES = (
    "Hartigan JA. Using subsample values as typical values. J Am Stat Assoc 1969;64:1303-1317."
)
FOLDS = (
    "Nadeau C, Bengio Y. Inference for the generalization error. Machine Learning 2003;52:239-281."
)
ENSEMBLE_SELECTION = (
    "Caruana R, Niculescu-Mizil A, Crew G, Ksikes A. Ensemble selection from libraries of models. "
    "ICML 2004."
)
METRICS_RELOADED = (
    "Maier-Hein L, Reinke A, Godau P, et al. Metrics reloaded: recommendations for image analysis "
    "validation. Nat Methods 2024;21:195-212."
)
MUON = (
    "Jordan K, Jin Y, Boza V, et al. Muon: an optimizer for hidden layers in neural networks. 2024."
)
HOLM = "Holm S. A simple sequentially rejective multiple test procedure. Scand J Stat 1979;6:65-70."
CALIBRATION = (
    "Van Calster B, McLernon DJ, van Smeden M, Wynants L, Steyerberg EW. Calibration: the Achilles "
    "heel of predictive analytics. BMC Med 2019;17:230."
)
DECISION_CURVE = (
    "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating prediction "
    "models. Med Decis Making 2006;26:565-574."
)
PYTORCH = (
    "Paszke A, Gross S, Massa F, et al. PyTorch: an imperative style, high-performance deep "
    "learning library. NeurIPS 2019."
)
SCIKIT_LEARN = (
    "Pedregosa F, Varoquaux G, Gramfort A, et al. Scikit-learn: machine learning in Python. "
    "J Mach Learn Res 2011;12:2825-2830."
)


class Bibliography:
    """Numbers each work when it is first cited."""

    def __init__(self) -> None:
        self.works: list[str] = []

    def cite(self, *works: str) -> str:
        """A citation such as " [1, 3]", or nothing for no work."""
        self.works += [work for work in dict.fromkeys(works) if work not in self.works]
        numbers = sorted({self.works.index(work) + 1 for work in works})
        return f" [{', '.join(map(str, numbers))}]" if numbers else ""

    def phrase(self, prose: Prose) -> str:
        """A component's phrase, with its citations."""
        return prose.phrase + self.cite(*prose.references)


def paragraph(sentences: Sequence[str | None]) -> str:
    """Some sentences, each once."""
    return " ".join(dict.fromkeys(filter(None, sentences)))
