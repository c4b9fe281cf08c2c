"""The epoch loop that every worker of a Ray Train run executes."""

import dataclasses
import math
import tempfile
from collections.abc import Iterable

import numpy as np
import ray.train
import torch
from ray.train.collective import broadcast_from_rank_zero
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel, get_swa_multi_avg_fn

from corpusflow.spec.training import Schedule
from corpusflow.training.checkpoint import TrainingState, read_state, write_state
from corpusflow.training.interfaces import EpochMetrics, Task, Weights

# With `Schedule.average`, the weights are added to their running mean once in this many steps.
_AVERAGING_INTERVAL = 4
# The columns of a history, which has one row per epoch.
_LOSS, _DEV_SCORE = 0, 1


def train_network(
    *, task: Task, schedule: Schedule, seed: int, initial_weights: Weights | None, device: torch.device
) -> None:
    """Train until `schedule` is finished, and report each epoch's `EpochMetrics` with a checkpoint.

    Training resumes from the run's last checkpoint. Without one it starts from `initial_weights`, or from
    random weights if that is None. If an epoch's loss is not finite, it returns without reporting that
    epoch: Ray would answer an exception by repeating the same computation.

    Raises:
        CheckpointError: The last checkpoint cannot be read.
    """
    context = ray.train.get_context()
    rank, worker_count = context.get_world_rank(), context.get_world_size()
    torch.set_flush_denormal(True)
    torch.sparse.check_sparse_tensor_invariants.disable()
    torch.manual_seed(seed)
    network = _build_network(task, schedule, device)
    optimiser = _build_optimiser(network, schedule)

    best_weights: Weights = {}
    history = np.empty((0, 2))
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as directory:
            state = read_state(directory)
        initial_weights, best_weights, history = state.weights, state.best_weights, state.history
        _restore_optimiser_state(optimiser, state.optimiser_state)
    if initial_weights:
        network.load_state_dict({name: torch.tensor(array) for name, array in initial_weights.items()})

    parallel_network = DistributedDataParallel(network) if worker_count > 1 else network
    while not is_finished(history, schedule):
        epoch = len(history) + 1
        # Seeded by the epoch, so that a resumed run equals an uninterrupted one.
        torch.manual_seed(int(np.random.SeedSequence([seed, epoch, rank]).generate_state(1)[0]))
        optimiser.param_groups[0]["lr"] = schedule.learning_rate / (schedule.decay * (epoch - 1) + 1)
        averaged_network = None
        if schedule.average and rank == 0:
            averaged_network = AveragedModel(network, multi_avg_fn=get_swa_multi_avg_fn())
        loss = _train_epoch(
            task=task,
            batches=task.iter_batches(schedule, epoch, seed),
            network=network,
            parallel_network=parallel_network,
            averaged_network=averaged_network,
            optimiser=optimiser,
            max_gradient_norm=schedule.clip,
            device=device,
        )

        if rank == 0:
            weights = _copy_to_numpy(network.state_dict())
            epoch_weights = weights
            if averaged_network is not None:
                epoch_weights = _copy_to_numpy(averaged_network.module.state_dict())
            dev_score = task.compute_dev_score(epoch_weights, device) if math.isfinite(loss) else 0
            history = np.vstack([history, [loss, dev_score]])
        if worker_count > 1:
            history = broadcast_from_rank_zero(history)
        if not math.isfinite(history[-1, _LOSS]):
            return

        if rank == 0:
            if find_best_epoch(history, schedule) == epoch:
                best_weights = epoch_weights
            state = TrainingState(
                weights=weights,
                best_weights=best_weights,
                optimiser_state=_copy_optimiser_state(optimiser),
                history=history,
            )
            _report_epoch(state, schedule)
        else:
            ray.train.report({})  # Every worker must report equally often.


def find_best_epoch(history: np.ndarray, schedule: Schedule) -> int:
    """Return the epoch, counted from 1, with the best dev score from `schedule.choose_from_epoch` on.

    Args:
        history: float64 (epoch_count, 2): the loss and the dev score of at least one epoch. If it ends
            before `schedule.choose_from_epoch`, its last epoch is the best.
    """
    first_epoch = min(schedule.choose_from_epoch, len(history))
    return first_epoch + int(history[first_epoch - 1 :, _DEV_SCORE].argmax())


def is_finished(history: np.ndarray, schedule: Schedule) -> bool:
    """Return whether `history`, float64 (epoch_count, 2), has reached `schedule.epochs` or stops early."""
    if len(history) >= schedule.epochs:
        return True
    if schedule.patience is None or len(history) == 0:
        return False
    return len(history) - find_best_epoch(history, schedule) >= schedule.patience


def _train_epoch(
    *,
    task: Task,
    batches: Iterable[np.ndarray],
    network: nn.Module,
    parallel_network: nn.Module,
    averaged_network: AveragedModel | None,
    optimiser: torch.optim.Optimizer,
    max_gradient_norm: float,
    device: torch.device,
) -> float:
    """Take one optimiser step per batch, and return this worker's mean loss per example."""
    context = ray.train.get_context()
    rank, worker_count = context.get_world_rank(), context.get_world_size()
    total_loss, example_count = torch.zeros((), device=device), 0
    # The scaler skips a step that overflows half precision. A summed loss is large enough to start unscaled.
    scaler = torch.amp.GradScaler(device.type, init_scale=1, enabled=device.type == "cuda")
    for step, batch in enumerate(batches):
        # DistributedDataParallel averages gradients. Scaling by `worker_count` turns that into a sum, so
        # the number of workers does not change a step.
        example_indices, loss_weight = batch[rank::worker_count], worker_count
        if len(example_indices) == 0:
            # A worker without examples must still take part in the all-reduce.
            example_indices, loss_weight = batch[:1], 0
        loss = parallel_network(*task.get_forward_arguments(example_indices))
        optimiser.zero_grad()
        scaler.scale(loss * loss_weight).backward()
        scaler.unscale_(optimiser)
        _clip_gradients(network, max_gradient_norm)
        scaler.step(optimiser)
        scaler.update()
        total_loss = total_loss + loss.detach()
        example_count += len(example_indices)
        if averaged_network is not None and step % _AVERAGING_INTERVAL == 0:
            averaged_network.update_parameters(network)
    return total_loss.item() / max(example_count, 1)


def _report_epoch(state: TrainingState, schedule: Schedule) -> None:
    history = state.history
    metrics = EpochMetrics(
        epoch=len(history),
        loss=float(history[-1, _LOSS]),
        dev_score=float(history[-1, _DEV_SCORE]),
        best_dev_score=float(history[find_best_epoch(history, schedule) - 1, _DEV_SCORE]),
    )
    with tempfile.TemporaryDirectory() as directory:
        write_state(directory, state)
        ray.train.report(dataclasses.asdict(metrics), ray.train.Checkpoint.from_directory(directory))


def _build_network(task: Task, schedule: Schedule, device: torch.device) -> nn.Module:
    network = task.build_network(schedule.dropout).to(device)
    for module in network.modules():
        if isinstance(module, nn.Embedding):
            # Sparse gradients let a CPU skip unused rows. NCCL and the other optimisers do not support them.
            module.sparse = device.type == "cpu" and schedule.optimiser == "adagrad"
    return network


def _build_optimiser(network: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    if schedule.optimiser == "adagrad":
        return torch.optim.Adagrad(network.parameters(), initial_accumulator_value=schedule.accumulator)
    if schedule.optimiser == "adadelta":
        return torch.optim.Adadelta(network.parameters(), rho=0.95)
    return torch.optim.Adam(network.parameters(), fused=True)


def _copy_optimiser_state(optimiser: torch.optim.Optimizer) -> dict[str, np.ndarray]:
    tensors = {
        f"{parameter_index}.{name}": tensor
        for parameter_index, parameter_state in optimiser.state_dict()["state"].items()
        for name, tensor in parameter_state.items()
    }
    return _copy_to_numpy(tensors)


def _restore_optimiser_state(optimiser: torch.optim.Optimizer, arrays: dict[str, np.ndarray]) -> None:
    parameter_states: dict[int, dict[str, torch.Tensor]] = {}
    for key, array in arrays.items():
        parameter_index, name = key.split(".")
        parameter_states.setdefault(int(parameter_index), {})[name] = torch.tensor(array)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": parameter_states})


def _clip_gradients(network: nn.Module, max_norm: float) -> None:
    """Do what `clip_grad_norm_` does, which does not support sparse gradients."""
    gradients = []
    for parameter in network.parameters():
        if parameter.grad is None:
            continue
        if parameter.grad.is_sparse:
            parameter.grad = parameter.grad.coalesce()
            gradients.append(parameter.grad.values())
        else:
            gradients.append(parameter.grad)
    scale = (max_norm / (nn.utils.get_total_norm(gradients) + 1e-6)).clamp(max=1)
    torch._foreach_mul_(gradients, scale)


def _copy_to_numpy(tensors: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}
