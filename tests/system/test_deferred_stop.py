import signal

import pytest

from o2o.errors import Interrupted
from o2o.system.deferred_stop import Stop


def test_a_request_to_requeue_outlasts_a_sigterm_and_the_last_check():
    with pytest.raises(Interrupted, match="SIGUSR2"), Stop():
        signal.raise_signal(signal.SIGUSR2)
        signal.raise_signal(signal.SIGTERM)


def test_a_second_ctrl_c_does_not_wait():
    with pytest.raises(KeyboardInterrupt), Stop() as stop:
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
    assert stop.signal == signal.SIGINT
