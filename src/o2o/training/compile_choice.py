"""Whether a phase's update is compiled. Compiled code rounds differently, so a run keeps to its choice."""

from o2o.engine import compiling
from o2o.system.console import warn_once
from o2o.training import sizes
from o2o.training.member import Member

# Rough times on one CPU core, in seconds. They are fixed, so that the same settings make the same choice.
COMPILING = 25.0
SAVED_IN_PYTHON = 1e-3  # in each update
SAVED_PER_BYTE = 1.5e-10  # of an update's activations, over which compiled code passes less often


def should_compile(member: Member, phase: str) -> bool:
    run = member.run
    if run.capture is False or member.compiled.get(phase) == "python":
        return False
    if run.compile != "auto":
        wanted = run.compile
    elif phase in member.compiled:
        wanted = bool(member.compiled[phase])
    else:
        wanted = _repays(member, phase)
    if wanted and (reason := compiling.missing_compiler()):
        warn_once(f"Updates run eagerly, which is slower, because {reason}.")
        return False
    return wanted


def _repays(member: Member, phase: str) -> bool:
    """For this run alone, so that its choice does not depend on the group that it trains in."""
    run, spaces = member.run, member.task.spaces
    updates = run.offline.steps if phase == "offline" else run.online.steps * run.algo.updates_per_step
    if updates * SAVED_IN_PYTHON > COMPILING:  # whatever its size, which takes building the agent to learn
        return True
    items = sizes.agent(run, phase, spaces.obs_dim, spaces.act_dim)
    return updates * (SAVED_IN_PYTHON + SAVED_PER_BYTE * sum(item.streamed for item in items)) > COMPILING
