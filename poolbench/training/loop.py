"""The training loop. An epoch depends only on the state before it, so a resumed run is exact."""

import copy
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ..config.schema import TrainConfig
from ..data.tensors import Batches
from ..data.transforms import augment, random_resized_crop
from ..devices import autocast
from ..measures.predicting import Gathered, Outcome, Predictor
from ..models.base import Network
from ..pooling.copying import copy_module
from ..results.base import finite
from ..results.checkpoint import Checkpoint
from ..results.run import Epoch
from ..seeding import stream_seed
from ..stopwatch import Stopwatch
from .optimizers import make_optimizer


def learning_rate(config: TrainConfig, epoch: int) -> float:
    if config.schedule == "cosine":
        return config.lr * (1 + math.cos(math.pi * (epoch - 1) / config.epochs)) / 2
    if config.schedule == "step":
        usual = [math.ceil(share * config.epochs) for share in (0.5, 0.75)]
        return config.lr * config.gamma ** sum(epoch > m for m in config.milestones or usual)
    return config.lr


def step_factor(config: TrainConfig, start: float, end: float) -> float:
    """What multiplies the epoch's rate in the step from `start` to `end`, counted in epochs."""
    warmup = min(1.0, end / config.warmup) if config.warmup else 1.0
    return warmup * (1 - start / config.epochs if config.schedule == "linear" else 1.0)


def epoch_batches(
    batches: Batches, config: TrainConfig, seed: int, epoch: int, allow_one_image: bool
) -> Iterator[tuple[Tensor, Tensor]]:
    """Shuffled and augmented. Unless it is allowed, a last batch of one joins the one before."""
    generator = None
    if config.flip or config.crop or config.resized_crop:
        generator = torch.Generator(batches.device)
        generator.manual_seed(stream_seed(seed, "augmentation", epoch))
    left, shuffled = len(batches), batches.in_order(_order(batches, seed, epoch))
    for x, targets in shuffled:
        left -= len(x)
        if left == 1 < len(x) and not allow_one_image:
            x, targets = map(torch.cat, zip((x, targets), next(shuffled), strict=True))
        if generator and batches.read_masks:  # which take the same random numbers as their pictures
            masks = targets[:, None].float()
            targets = _augmented(masks, config, generator.clone_state(), "nearest")[:, 0].long()
        yield _augmented(x, config, generator, "bilinear") if generator else x, targets


def _augmented(x: Tensor, config: TrainConfig, generator: torch.Generator, mode: str) -> Tensor:
    if config.resized_crop:
        x = random_resized_crop(x, config.resized_crop, generator, mode)
    return augment(x, config.flip, config.crop, generator)


def _order(batches: Batches, seed: int, epoch: int) -> Tensor:
    return batches.shuffled_order(stream_seed(seed, "order", epoch))


def train_epoch(
    network: Network,
    optimizer: torch.optim.Optimizer,
    batches: Batches,
    config: TrainConfig,
    seed: int,
    epoch: int,
) -> tuple[Tensor, ...]:
    """One pass. Returns the images' records and losses on the device, without synchronising."""
    network.train()
    network.start_epoch(seed, epoch, batches.device)
    objective, answered, seen = network.objective, Gathered(len(batches)), 0
    for x, targets in epoch_batches(batches, config, seed, epoch, network.trains_on_one_image):
        start, end = (epoch - 1 + done / len(batches) for done in (seen, seen + len(x)))
        seen, rate = seen + len(x), learning_rate(config, epoch) * step_factor(config, start, end)
        for group in optimizer.param_groups:
            group["lr"] = rate * group["factor"]
        with autocast(batches.device, config.precision):
            outputs = network(x)
            loss = objective.loss(outputs, targets, config.label_smoothing)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        outputs = outputs.detach()
        answered.append(
            (objective.record(outputs, targets), objective.item_losses(outputs, targets))
        )
    return answered.tensors


@dataclass
class Training:
    network: Network
    config: TrainConfig
    seed: int
    train: Batches
    validation: Batches
    test: Batches
    head: Collection[str] = ()  # the names of the parameters that `head_lr_factor` applies to
    epochs: list[Epoch] = field(default_factory=list)
    predictions: list[Tensor] = field(default_factory=list)  # on the test set, an epoch each
    kept_epoch: int = 0
    kept_weights: dict[str, Tensor] = field(default_factory=dict)
    kept_losses: Tensor = field(default_factory=lambda: torch.empty(0))  # on the test set

    def __post_init__(self) -> None:
        self.network.fit_to(x for x, _ in self.train.in_order(_order(self.train, self.seed, 0)))
        self.optimizer = make_optimizer(self.network, self.config, self.head)

    @property
    def diverged(self) -> bool:
        if not self.epochs:
            return False
        last = self.epochs[-1]
        # The epoch's last step shows only in validation. Test data never stops a run.
        return last.train_loss is None or (
            len(self.validation) > 0 and last.validation_loss is None
        )

    @property
    def over(self) -> bool:
        done = len(self.epochs)
        stalled = (
            self.config.patience is not None and done - self.kept_epoch >= self.config.patience
        )
        return done >= self.config.epochs or stalled or self.diverged

    def warm_up(self) -> None:
        """Compile and allocate on a copy, so that the first epoch's time is like any other's."""
        x, labels = next(iter(self.train))
        with autocast(self.train.device, self.config.precision):
            loss = self.network.objective.loss(copy_module(self.network)(x), labels)
        loss.backward()

    def run_epoch(self) -> Epoch:
        number, config = len(self.epochs) + 1, self.config
        # One thread's CPU time leaves out its waits for a core, while runs share the machine.
        with Stopwatch(self.train.device, cpu_time=torch.get_num_threads() == 1) as stopwatch:
            trained = train_epoch(
                self.network, self.optimizer, self.train, config, self.seed, number
            )
        order = _order(self.train, self.seed, number)
        train = self._loss_and_score(Outcome.of(trained), self.train.labels.cpu()[order])
        validation: tuple[float | None, float | None] = None, None
        if len(self.validation):
            validation = self._loss_and_score(
                self._predict(self.validation), self.validation.labels
            )
        tested = self._predict(self.test)
        test = self._loss_and_score(tested, self.test.labels)
        epoch = Epoch(
            epoch=number,
            lr=learning_rate(config, number) * step_factor(config, number - 1, number),
            seconds=stopwatch.seconds(),
            train_loss=train[0],
            train_accuracy=train[1],
            validation_loss=validation[0],
            validation_accuracy=validation[1],
            test_loss=test[0],
            test_accuracy=test[1],
        )
        self.epochs.append(epoch)
        self.predictions.append(torch.from_numpy(tested.records))
        if self._improves(epoch):
            self.kept_epoch, self.kept_losses = number, torch.tensor(tested.losses)
            self.kept_weights = copy.deepcopy(self.network.state_dict())
        return epoch

    def _predict(self, part: Batches) -> Outcome:
        return Predictor(self.network, part, self.config.precision, self.seed).predict()

    def _loss_and_score(self, outcome: Outcome, labels: Tensor) -> tuple[float | None, float]:
        scores = self.network.objective.item_scores(outcome.records, labels.cpu().numpy())
        return finite(outcome.losses.mean(dtype=np.float64)), float(scores.mean())

    def _improves(self, epoch: Epoch) -> bool:
        if not self.kept_epoch or not len(self.validation):
            return True
        return not self.diverged and self._validation_score(epoch) > self._validation_score(
            self.epochs[self.kept_epoch - 1]
        )

    def _validation_score(self, epoch: Epoch) -> float:
        assert epoch.validation_loss is not None and epoch.validation_accuracy is not None
        return (
            -epoch.validation_loss if self.config.monitor == "loss" else epoch.validation_accuracy
        )

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(
            epochs=self.epochs,
            kept_epoch=self.kept_epoch,
            network=self.network.state_dict(),
            optimizer=self.optimizer.state_dict(),
            predictions=torch.stack(self.predictions),
            kept_weights=self.kept_weights,
            kept_losses=self.kept_losses,
        )

    def restore(self, checkpoint: Checkpoint) -> None:
        self.network.load_weights(checkpoint.network)
        self.optimizer.load_state_dict(checkpoint.optimizer)
        self.epochs, self.predictions = checkpoint.epochs, list(checkpoint.predictions)
        self.kept_epoch, self.kept_weights = checkpoint.kept_epoch, checkpoint.kept_weights
        self.kept_losses = checkpoint.kept_losses
