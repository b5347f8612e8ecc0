"""`python -m o2o.testing.gpu MODULE ARGS` is `python -m MODULE ARGS` on a pretended GPU."""

import runpy
import sys

from o2o.testing.gpu import pretended_gpu


def main() -> None:
    if len(sys.argv) < 2 or not all(part.isidentifier() for part in sys.argv[1].split(".")):
        sys.exit("Name a module first, as in: python -m o2o.testing.gpu o2o.run experiment=quick")
    del sys.argv[0]
    with pretended_gpu() as gpu:
        try:
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        finally:
            counts = ", ".join(f"{name} {count:,}" for name, count in sorted(gpu.counts.items()))
            print(f"The pretended GPU: {counts or 'not used'}.", file=sys.stderr)


if __name__ == "__main__":
    main()
