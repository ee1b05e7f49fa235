"""One run, from its specification to its finished folder."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from ..data.dataset import Dataset
from ..data.sources import load_dataset
from ..data.splits import Splits, split
from ..data.tensors import Batches, image_shape
from ..devices import prepare
from ..errors import InputError, RunError
from ..measures import stored_measures
from ..measures.base import Measure
from ..measures.predicting import Predictor
from ..models import build_network, head_keys
from ..models.base import Network, with_versions
from ..models.pool_validation import check_against_reference, passes_gradient
from ..models.probe import changes_since_probe
from ..models.sites import describe_sites, pool_sites
from ..models.weights import describe_origin
from ..objectives import OBJECTIVES
from ..plugins import Plugins
from ..pooling.arguments import memory_format
from ..results.checkpoint import Checkpoint
from ..results.environment import Environment
from ..results.run import RECORD, Arrays, DataRecord, Epoch, Run, is_run_folder
from ..results.spec import RunSpec, describe_changes
from ..storage import locked
from .cost import count_flops, peak_step_bytes
from .feature_maps import sample_feature_maps, trace
from .loop import Training
from .mask_samples import sample_masks
from .tensorboard import curve_writer

OnEpoch = Callable[[RunSpec, Epoch], None]


@dataclass(frozen=True)
class Job:
    """All that a worker needs. It is picklable."""

    spec: RunSpec
    path: Path
    plugins: Plugins
    user_source: dict[str, bytes] = field(default_factory=dict)  # to copy into the run folder
    tensorboard: bool = False

    def stored_run(self) -> Run | None:
        """What is in the folder already. Another run there is an error."""
        if not is_run_folder(self.path):
            return None
        run = Run.open(self.path)
        if run.spec.key != self.spec.matched_to(run.spec).key:
            raise InputError(
                f"--out: {self.path} holds a different run "
                f"({describe_changes(run.spec, self.spec)}). Choose another folder."
            )
        return run


def execute(job: Job, on_epoch: OnEpoch | None = None) -> Run:
    """Train, resume or reuse. The run ends done, diverged or failed."""
    dataset, splits = _load_data(job.spec)
    _check_built_as_planned(job.spec, dataset)
    with locked(job.path):
        # Another command may have finished it while this one waited for the lock.
        if (stored := job.stored_run()) and stored.finished:
            return stored
        run = _start(job, dataset, splits, job.spec.device)
        try:
            with curve_writer(job.path, job.tensorboard) as write_curves:

                def report(epoch: Epoch) -> None:
                    write_curves(epoch)
                    if on_epoch:
                        on_epoch(job.spec, epoch)

                _train(run, dataset, splits, report)
        except (Exception, SystemExit):  # a plugin's exit ends its own run, and not the study
            run.model_copy(update={"status": "failed", "error": traceback.format_exc()}).save()
        return Run.open(job.path)


def record_failure(job: Job, error: str) -> None:
    """For a run whose process died before it could record the failure."""
    with locked(job.path):
        run = job.stored_run() or _start(job, *_load_data(job.spec), "cpu")
        if not run.finished:
            run.model_copy(update={"status": "failed", "error": error}).save()


def initial_network(run: Run, device: torch.device, pretrained: bool = True) -> Network:
    spec, shape, classes = run.spec, run.data.image_shape, len(run.data.classes)
    if pretrained and spec.library and describe_origin(spec.model) != spec.library:
        raise RunError(f"The plan saw {spec.library}, and this is {describe_origin(spec.model)}.")
    network = build_network(spec.model, spec.pool, shape, classes, spec.seed, pretrained)
    network.objective = OBJECTIVES[run.data.objective]
    layout = memory_format(spec.train.layout == "channels_last")
    return network.to(device, memory_format=layout)  # type: ignore[call-overload]


def predict_measures(
    network: Network, test: Batches, image_seeds: np.ndarray, spec: RunSpec, measures: list[Measure]
) -> Arrays:
    predictor = Predictor(network, test, spec.train.precision, spec.seed, image_seeds)
    return {name: array for m in measures for name, array in m.predict(predictor).items()}


def _load_data(spec: RunSpec) -> tuple[Dataset, Splits]:
    dataset = load_dataset(spec.data, spec.data_hash)
    if dataset.hash != spec.data_hash:
        raise RunError(f"{spec.data.source} changed while the study ran. Repeat the command.")
    return dataset, split(dataset, spec.data, spec.seed, spec.fold)


def _check_built_as_planned(spec: RunSpec, dataset: Dataset) -> None:
    shape, classes = image_shape(dataset, spec.data), len(dataset.classes)
    for what, changed in changes_since_probe(spec, shape, classes, spec.device).items():
        raise RunError(
            f"{what} is not what the plan saw. It differs in: {changed}. A worker imports your "
            "modules from their files, and has its own environment. Set the value in the file, or "
            "make it an option of the pool. If a file has changed, repeat the command."
        )


def _start(job: Job, dataset: Dataset, splits: Splits, device: str) -> Run:
    data = DataRecord(
        name=dataset.name,
        credit=dataset.credit,
        whole=dataset.whole,
        classes=dataset.classes,
        image_shape=image_shape(dataset, job.spec.data),
        train=len(splits.train),
        validation=len(splits.validation),
        test=len(splits.test),
        test_hash=dataset.hash_of(splits.test),
        own_splits=splits.own,
        leaks=dataset.leaks if splits.own else [],
        untrained=splits.untrained(dataset),
        grouped_by=dataset.groups.by if dataset.groups else None,
        test_groups=dataset.count_groups(splits.test),
        objective=dataset.objective,
    )
    sites, left_alone = describe_sites(job.spec.model, data.image_shape)
    run = Run(
        sites=sites,
        left_alone=left_alone,
        path=job.path / RECORD,
        status="running",
        spec=job.spec,
        data=data,
        environment=Environment.current(device),
    )
    run.save()
    run.save_inputs(job.user_source)
    return run


def _train(run: Run, dataset: Dataset, splits: Splits, on_epoch: Callable[[Epoch], None]) -> None:
    spec, config = run.spec, run.spec.train
    device = prepare(spec.device, config.precision)
    train, validation, test = (
        Batches.of(dataset, rows, run.data.image_shape, config.batch_size, device, config.layout)
        for rows in (splits.train, splits.validation, splits.test)
    )
    network = initial_network(run, device)
    if device.type != "cpu":
        dtype = torch.bfloat16 if config.precision == "bf16" else torch.float32
        layout = memory_format(config.layout == "channels_last")
        for site in pool_sites(spec.model, spec.pool, run.data.image_shape):
            maps = torch.empty(4, *site.shape, dtype=dtype, device=device, memory_format=layout)
            check_against_reference(site.pool, maps)

    has_head_rate = config.head_lr_factor != 1
    head = head_keys(spec.model, spec.pool, run.data.image_shape) if has_head_rate else set()
    training = Training(network, config, spec.seed, train, validation, test, head)
    if checkpoint := Checkpoint.load(run.folder):
        training.restore(checkpoint)
    training.warm_up()
    while not training.over:
        epoch = training.run_epoch()
        training.checkpoint().save(run.folder)
        on_epoch(epoch)

    # Without validation data, a last step that breaks the weights is seen only here.
    kept = training.epochs[training.kept_epoch - 1]
    broken = training.diverged or (not len(validation) and kept.test_loss is None)
    network.load_weights(training.kept_weights)
    initial = initial_network(run, device)
    arrays = {
        "ids": dataset.ids[splits.test],
        "labels": dataset.labels[splits.test],
        "predictions": torch.stack(training.predictions).numpy(),  # (epochs, images)
        "losses": training.kept_losses.numpy(),  # (images,), of the kept weights
        "learnt": np.unique(dataset.marks(np.concatenate([splits.train, splits.validation]))),
        **dataset.groups_of(splits.test),
        **predict_measures(
            network,
            test,
            dataset.digests(splits.test),
            spec,
            stored_measures(dataset.objective, config.robustness),
        ),
        **(sample_feature_maps(network, test) if network.pools else {}),
        **(
            sample_masks(Predictor(network, test, config.precision, spec.seed))
            if dataset.masks
            else {}
        ),
    }
    # From the initial network, since a trained layer may hold tensors that cannot be copied.
    x, labels = next(iter(train))
    traced = trace(initial, x[:4]) if initial.pools else None
    outcome = {
        "status": "diverged" if broken else "done",
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "passes_gradient": traced and passes_gradient(traced.pool, traced.before),
        "kept_epoch": training.kept_epoch,
        "epochs": training.epochs,
    }
    with suppress(Exception):  # a layer that cannot run under PyTorch's counters has no figures
        outcome["flops"] = count_flops(initial, x[:2])
        outcome["peak_bytes"] = peak_step_bytes(initial, x, labels, config.precision)
    keys = network.unwrapped_keys()
    weights = {keys[key]: value.cpu() for key, value in training.kept_weights.items()}
    run.model_copy(update=outcome).save_finished(with_versions(weights, network.unwrap()), arrays)
