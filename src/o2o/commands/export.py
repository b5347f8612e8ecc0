"""`o2o export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from o2o.commands.policy_options import Imports, Overwrite, Run, destination
from o2o.system.console import stdout
from o2o.system.files import atomic


def export(
    run: Run,
    file: Annotated[
        Path | None, Argument(help="Ends in .pt2 (torch.export) or .onnx; by default, RUN/policy.pt2.")
    ] = None,
    imports: Imports = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a policy as one file that runs without o2o or the dataset."""
    target = destination(file, run, "policy.pt2", [".pt2", ".onnx"], overwrite)

    from o2o.envs.trust import import_modules
    from o2o.policies.export import as_onnx, as_pt2, inputs_of
    from o2o.policies.saved import read_policy

    import_modules(imports or [])
    controller = read_policy(run).controller
    content = (as_onnx if target.suffix.lower() == ".onnx" else as_pt2)(controller)
    with atomic(target) as scratch:
        scratch.write_bytes(content)
    stdout.print(f"Wrote {target} ({len(content) / 1000:,.0f} kB)")
    for name, shape in inputs_of(controller).items():
        what = f"the observation's {name!r}" if controller.obs_shapes else "raw observations"
        stdout.print(f"{'input':<10}float32 [{', '.join(['batch', *map(str, shape)])}], {what}")
    stdout.print(f"{'output':<10}float32 [batch, {len(controller.low)}], actions in the task's own units")
    rule = controller.agent.action_rule(explore=False)
    if controller.agent.samples_in_evaluation:
        rule = "deterministic: zero noise, whereas its evaluations sample"
    stdout.print(f"{'actions':<10}{rule}")
