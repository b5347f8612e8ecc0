"""The one trainer: offline, then online, for every algorithm and for any number of members."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from o2o.agents.base import Agent
from o2o.agents.build import check, resolve
from o2o.config import RunSettings
from o2o.config.identity import group_key
from o2o.data import sources
from o2o.engine import Engine, memory
from o2o.errors import Interrupted, O2OError
from o2o.runs.folder import Result, RunFolder
from o2o.runs.pretrained import Entry
from o2o.runs.provenance import provenance
from o2o.system.console import say
from o2o.system.deferred_stop import Stop
from o2o.training import capacity
from o2o.training.groups import split_evenly
from o2o.training.member import Member
from o2o.training.offline import Offline
from o2o.training.online import Online
from o2o.training.phase import Context, Phase
from o2o.training.tasks import load_tasks
from o2o.training.timers import Timers


def train(runs: Sequence[RunSettings]) -> list[Result]:
    """Train what is left of each run, as few groups as possible, and return their results in order."""
    for run in {group_key(run): run for run in runs}.values():
        capacity.check_agents(run)
        check(run, members=len(runs))
        Engine(run.device)
    groups: dict[str, dict[int, RunSettings]] = {}
    for i, run in enumerate(map(sources.resolve, runs)):
        groups.setdefault(group_key(run), {})[i] = run
    # Every group is sized first, so that a run which cannot fit is refused before any other trains.
    caps = [_largest_group(list(group.values())) for group in groups.values()]
    results: dict[int, Result] = {}
    for group, cap in zip(groups.values(), caps, strict=True):
        parts = split_evenly(list(group), cap)
        if len(parts) > 1:
            say(f"{len(group)} runs do not fit this machine at once, so they train in {len(parts)} groups.")
        for part in parts:
            results |= zip(part, _train_group([group[i] for i in part]), strict=True)
            if len(parts) > 1:
                memory.release()
    return [results[i] for i in range(len(runs))]


def _largest_group(runs: list[RunSettings]) -> int:
    with _leaving_tracebacks(runs):
        return capacity.largest_group(runs, runs[0].device)


def _train_group(runs: list[RunSettings]) -> list[Result]:
    run, timers = runs[0], Timers()
    engine = Engine(run.device, _captures(run))
    # Torch's threads spin while they wait for each other, so one busy core beside them stalls them all.
    threads = 1 if run.threads == "auto" else run.threads
    with ExitStack() as stack:
        with _leaving_tracebacks(runs):
            tasks, datasets = load_tasks(runs, engine.device)
        folders = [stack.enter_context(RunFolder(run)) for run in runs]
        members = [Member(*parts) for parts in zip(runs, tasks, folders, strict=True)]
        todo = _alive(members)
        if len(todo) < len(members):
            say(f"Already finished: {len(members) - len(todo)} of {len(members)} runs.")
        if todo:
            context = Context(run, engine, datasets, timers, stack.enter_context(Stop()))
            stack.enter_context(engine.session(threads, run.precision))
            stack.enter_context(_recording_failure(todo))
            made_with = provenance(device=engine.describe(), threads=threads, members=len(todo))
            for member in todo:
                member.start(made_with)
            _train_members(context, todo)
    return [member.result for member in members if member.result]


def _captures(run: RunSettings) -> bool:
    """On a CPU, where little is at stake, a user's class is not taken to be safe to replay."""
    if run.capture != "auto":
        return run.capture
    nodes = filter(None, (run.algo.offline, run.algo.online, run.algo.sampler))
    return Engine(run.device).on_gpu or all(node["_target_"].startswith("o2o.") for node in nodes)


def _train_members(context: Context, members: list[Member]) -> None:
    run = context.run
    _pretrain(context, [member for member in members if member.reached.get("offline", 0) < run.offline.steps])
    if run.online.steps:
        _catch_up(Online, context, members, -run.online.warmup, run.online.steps)
    context.timers.switch("saving")
    for member in _alive(members):
        member.folder.write_json("timings.json", context.timers.seconds)
        member.finish()


def _pretrain(context: Context, members: list[Member]) -> None:
    if not members or context.run.algo.offline is None:
        return
    agent, _ = resolve(context.run.algo.offline, Agent, "algo.offline")
    device = context.engine.device.type
    entries = {member: Entry(member.run, member.task.data["sha256"], agent, device) for member in members}
    with ExitStack() as locks:
        # In one order for every job, so that no two wait for each other.
        for _, entry in sorted({entry.path: entry for entry in entries.values()}.items()):
            locks.enter_context(entry.owned(while_waiting=context.stop.check))
        missing = []
        for member, entry in entries.items():
            if cached := entry.read():
                member.adopt(cached)
            else:
                member.pretrain_under(entry.key)
                missing.append(member)
        if len(missing) < len(members):
            say(f"Pretraining taken from the cache: {len(members) - len(missing)} of {len(members)} runs.")
        _catch_up(Offline, context, missing, 0, context.run.offline.steps)
        for member in _alive(missing):
            entries[member].write(member.load())


def _catch_up(phase: type[Phase], context: Context, members: list[Member], first: int, last: int) -> None:
    """Train to `last`. Members that resume from different steps join up: those behind go first."""

    def step(member: Member) -> int:
        return member.reached.get(phase.name, first)

    while behind := [member for member in _alive(members) if step(member) < last]:
        context.stop.check()
        start, until, *_ = sorted({*map(step, behind), last})
        if start > first:
            say(f"Resuming the {phase.name} phase from step {start:,}.")
        phase(context, [member for member in behind if step(member) == start], start).train(until)


def _alive(members: list[Member]) -> list[Member]:
    return [member for member in members if member.result is None]


@contextmanager
def _recording_failure(members: list[Member]) -> Iterator[None]:
    """Say in each unfinished member's folder how it ended, as far as the disk still allows."""
    try:
        yield
    except (Interrupted, KeyboardInterrupt):
        for member in _alive(members):
            with suppress(O2OError):
                member.end("interrupted")
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, O2OError) else f"{type(error).__name__}: {error}"
        for member in _alive(members):
            with suppress(O2OError):
                member.folder.add_traceback(error)
                member.end("failed", cause)
        raise


@contextmanager
def _leaving_tracebacks(runs: list[RunSettings]) -> Iterator[None]:
    """For a crash before training. Bad input has its message, and leaves no folder behind."""
    try:
        yield
    except O2OError:
        raise
    except Exception as error:
        for run in runs:
            with suppress(O2OError), RunFolder(run) as folder:
                folder.add_traceback(error)
        raise
