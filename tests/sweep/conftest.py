import pytest

from o2o.training import trainer


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def groups(monkeypatch):
    """Each group that reaches the trainer."""
    seen, train = [], trainer.train
    monkeypatch.setattr(trainer, "train", lambda members: seen.append(members) or train(members))
    return seen
