import pytest

from o2o.system.files import exclusive


def test_a_second_job_says_once_that_it_waits_and_can_be_stopped(tmp_path, capsys):
    path, polls = tmp_path / "new" / "file", []

    def give_up_at_the_second_poll():
        polls.append(None)
        if len(polls) == 2:
            raise KeyboardInterrupt

    second = exclusive(path, "making it", give_up_at_the_second_poll)
    with exclusive(path, "making it"), pytest.raises(KeyboardInterrupt), second:
        pytest.fail("two jobs hold the lock")
    with exclusive(path, "making it", pytest.fail):
        assert capsys.readouterr().err == "Waiting for another job that is making it.\n"
