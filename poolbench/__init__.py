"""Pooling layers for PyTorch, and the means to compare them fairly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.4.0"

_EXPORTS = {
    ".api.comparison": ["compare"],
    ".api.evaluation": ["evaluate"],
    ".api.exporting": ["export"],
    ".api.plan": ["Plan"],
    ".api.profiling": ["profile"],
    ".api.results": [
        *("Evaluation", "Export", "Profile", "Run", "Study", "StudyEvaluation", "Suite", "load")
    ],
    ".api.training": ["train"],
    ".errors": ["InputError", "RunError"],
    ".plugins.registry": ["register_dataset", "register_network"],
    ".pooling": [
        "RegularizedPool2d",
        "SeamPool2d",
        "create_pool",
        "find_sites",
        "register",
        "regularized_pool2d",
        "seam_pool2d",
        "swap",
    ],
    ".verdicts.public": ["Judgement", "judge"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

if TYPE_CHECKING:
    from .api.comparison import compare as compare
    from .api.evaluation import evaluate as evaluate
    from .api.exporting import export as export
    from .api.plan import Plan as Plan
    from .api.profiling import profile as profile
    from .api.results import Evaluation as Evaluation
    from .api.results import Export as Export
    from .api.results import Profile as Profile
    from .api.results import Run as Run
    from .api.results import Study as Study
    from .api.results import StudyEvaluation as StudyEvaluation
    from .api.results import Suite as Suite
    from .api.results import load as load
    from .api.training import train as train
    from .errors import InputError as InputError
    from .errors import RunError as RunError
    from .plugins.registry import register_dataset as register_dataset
    from .plugins.registry import register_network as register_network
    from .pooling import RegularizedPool2d as RegularizedPool2d
    from .pooling import SeamPool2d as SeamPool2d
    from .pooling import create_pool as create_pool
    from .pooling import find_sites as find_sites
    from .pooling import register as register
    from .pooling import regularized_pool2d as regularized_pool2d
    from .pooling import seam_pool2d as seam_pool2d
    from .pooling import swap as swap
    from .verdicts.public import Judgement as Judgement
    from .verdicts.public import judge as judge
else:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        # Lazy, so that `poolbench --help` does not wait for torch.
        if name in _MODULES:
            return getattr(import_module(_MODULES[name], __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})
