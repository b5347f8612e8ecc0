import signal
import subprocess
import sys
import time

import pytest

from o2o.errors import Interrupted
from o2o.system import deferred_stop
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


def test_under_nohup_a_hang_up_stays_ignored():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with Stop() as stop:
            signal.raise_signal(signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert stop.signal is None


def test_an_echo_of_a_sigterm_still_waits_for_the_checkpoint(monkeypatch):
    monkeypatch.setattr(deferred_stop, "ECHO", 60)
    monkeypatch.setattr(deferred_stop, "GRACE", 0)
    with pytest.raises(Interrupted, match="SIGTERM"), Stop():
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)
        time.sleep(0.1)


HANGING = """
import ctypes, sys, time
from o2o.system import deferred_stop, signals
deferred_stop.GRACE = {grace}
try:
    with deferred_stop.Stop():
        print(flush=True)
        {hang}
except signals.Stopped:
    sys.exit(7)
"""
DEADLOCK = (
    "mutex = ctypes.create_string_buffer(64); [ctypes.CDLL(None).pthread_mutex_lock(mutex) for _ in 'ab']"
)


@pytest.mark.skipif(sys.platform != "linux", reason="only there is a mutex of zeros a valid one")
@pytest.mark.parametrize(("hang", "grace", "code"), [("time.sleep(600)", 1, 7), (DEADLOCK, 0.1, 143)])
def test_a_second_sigterm_ends_a_hang_in_python_or_outside_it(hang, grace, code):
    script = HANGING.format(hang=hang, grace=grace)
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            child.terminate()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(1)
            child.terminate()
            assert child.wait(60) == code
        finally:
            child.kill()
