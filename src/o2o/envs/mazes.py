"""The maps of D4RL's three mazes (d4rl/locomotion/maze_env.py), and where their cells lie."""

from dataclasses import dataclass

import numpy as np

Cell = tuple[int, int]  # row, column

CELL_SIZE = 4.0
GOAL_RADIUS = 0.5


@dataclass(frozen=True)
class Maze:
    """In `rows`, `#` is a wall, `S` the start and `G` the goal. Columns run along x, and rows along y."""

    rows: tuple[str, ...]
    time_limit: int

    def cells(self, marks: str) -> list[Cell]:
        return [(i, j) for i, row in enumerate(self.rows) for j, mark in enumerate(row) if mark in marks]

    @property
    def goal_cell(self) -> Cell:
        return self.cells("G")[0]


def centre(cell: Cell) -> tuple[float, float]:
    """The start, which is cell (1, 1) of every maze, is at the origin."""
    return CELL_SIZE * (cell[1] - 1), CELL_SIZE * (cell[0] - 1)


def cell_at(x: float, y: float) -> Cell:
    return round(y / CELL_SIZE) + 1, round(x / CELL_SIZE) + 1


def draw_goal(cell: Cell, rng: np.random.Generator) -> np.ndarray:
    """D4RL's offsets are never negative, so its goals average 0.75 off the centre on each axis."""
    return centre(cell) + rng.uniform(0, 1, 2) + rng.uniform(0, 0.5, 2)


MAZES = {
    "Umaze": Maze(
        (
            "#####",
            "#S..#",
            "###.#",
            "#G..#",
            "#####",
        ),
        time_limit=700,
    ),
    "Medium": Maze(
        (
            "########",
            "#S.##..#",
            "#..#...#",
            "##...###",
            "#..#...#",
            "#.#..#.#",
            "#...#.G#",
            "########",
        ),
        time_limit=1000,
    ),
    "Large": Maze(
        (
            "############",
            "#S...#.....#",
            "#.##.#.#.#.#",
            "#......#...#",
            "#.####.###.#",
            "#..#.#.....#",
            "##.#.#.#.###",
            "#..#...#.G.#",
            "############",
        ),
        time_limit=1000,
    ),
}
