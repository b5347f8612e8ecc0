"""`o2o bench`."""

from statistics import median
from typing import Annotated

import typer
from rich import box
from rich.table import Table

from o2o.system.console import stdout


def bench(
    algo: Annotated[str, typer.Option(help="td3_bc or iql.")] = "td3_bc",
    members: Annotated[
        list[int] | None, typer.Option(min=1, max=1000, help="A group size; repeat it for more. [1 and 5]")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    threads: Annotated[int, typer.Option(min=1, max=1024)] = 1,
    tf32: Annotated[bool, typer.Option(help="Allow TF32 products on a GPU.")] = False,
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="How long to measure for.")] = 15,
) -> None:
    """Offline updates per second, beside a plain nn.Module loop and this machine's matrix-product bound."""
    from o2o.bench import flops, interleaved, workload
    from o2o.engine import Engine

    engine = Engine(device)
    groups = {f"o2o, {size} member{'s' * (size > 1)}": size for size in members or [1, 5]}
    contenders = {name: workload("o2o", algo, size, device, tf32) for name, size in groups.items()}
    contenders["plain loop"] = workload("plain", algo, device=device, tf32=tf32)
    contenders["matrix-product bound"] = workload("bound", algo, device=device, tf32=tf32)
    with engine.session(threads):
        repeats = interleaved(contenders, seconds)

    rates = {name: median(values) * groups.get(name, 1) for name, values in repeats.items()}
    table = Table("", "updates/s", "× plain loop", "% of bound", box=box.SIMPLE_HEAD, show_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for name, rate in rates.items():
        ratios = f"{rate / rates['plain loop']:.2f}", f"{100 * rate / rates['matrix-product bound']:.0f}"
        table.add_row(name, f"{rate:,.0f}", *ratios)
    stdout.print(table)
    stdout.print(
        f"{algo}, {flops(algo) / 1e6:.0f} MFLOP an update, on {engine.describe()} with {threads} thread(s)"
        f"{' and TF32' if tf32 else ''}. "
        f"Summed over members; medians of {len(repeats['plain loop'])} interleaved repeats."
    )
