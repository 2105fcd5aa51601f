import signal
import socket
from pathlib import Path

import numpy as np
import orbax.checkpoint as ocp
import pytest
from helpers import QUICK, finish, results, run, saved_steps, signal_after, start, table_settings, weights

from asm_jax.training.checkpoints import Checkpoints

SHORT = {**QUICK, "report.baseline": False}


def test_a_run_that_is_killed_ends_like_an_unbroken_one(tmp_path):
    settings = {**table_settings(tmp_path), **SHORT, "steps": 600}
    unbroken = run("table", "unbroken", settings)
    assert unbroken["resumed_from_step"] == 0
    assert saved_steps("unbroken") == {"matching": 600}
    assert len(list(Path("unbroken").glob("checkpoints/*/*"))) == 1

    settings["checkpoint_every"] = 50
    for stage, number, code in [
        ("matching", signal.SIGKILL, -9),
        ("matching", signal.SIGTERM, 143),
    ]:
        process = start("table", "broken", settings)
        signal_after(process, "broken", stage, number)
        output = finish(process, code)
        assert saved_steps("broken")[stage] < 600
    reached = sum(saved_steps("broken").values())
    assert f"Stopped on request at step {reached}" in output
    resumed = run("table", "broken", settings)
    assert resumed["resumed_from_step"] == reached
    assert (resumed["test"], resumed["selection"]) == (unbroken["test"], unbroken["selection"])
    np.testing.assert_equal(weights("broken"), weights("unbroken"))


def test_four_devices_give_the_update_of_one(tmp_path):
    # Adam's weights hide a gradient's scale, so compare its moments, and leave clipping off.
    settings = {**table_settings(tmp_path), **SHORT, "steps": 2, "optimiser.clip": 0}
    four = start("table", "four", settings, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu")
    run("table", "one", settings)
    finish(four)
    assert saved_steps("four") == saved_steps("one")
    for stage in saved_steps("one"):
        with Checkpoints(Path("one/checkpoints")) as one, Checkpoints(Path("four/checkpoints")) as four:
            first, second = one.read(stage), four.read(stage)
        moments = [name for name in first if ":mu:" in name and "kernel" in name]
        assert sum(np.abs(first[name]).max() > 1e-3 for name in moments) >= 2
        for name in moments:
            np.testing.assert_allclose(second[name], first[name], rtol=1e-2, atol=1e-5, err_msg=name)
    assert run("table", "four", settings)["resumed_from_step"] == sum(saved_steps("one").values())


def test_two_processes_match_two_devices_and_resume_after_one_is_killed(tmp_path):
    settings = {**table_settings(tmp_path), "method": "gdro", "steps": 300, "checkpoint_every": 50}
    settings["gdro.step_size"] = 0.01  # a large one amplifies rounding
    cpu = {"JAX_PLATFORMS": "cpu", "GLOO_SOCKET_IFNAME": "lo"}

    def pair():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            flags = f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--processes=2"
        return [start("table", "pair", settings, *flags, f"--process-id={number}", **cpu) for number in range(2)]

    first, second = pair()
    signal_after(second, "pair", "gdro", signal.SIGKILL)
    first.kill()  # as a scheduler does when one task of a job dies
    finish(first, -9), finish(second, -9)
    first, second = pair()
    assert "Test results" in finish(first)
    assert "Test results" not in finish(second)
    assert 0 < results("pair")["resumed_from_step"] < 300
    finish(start("table", "single", settings, JAX_NUM_CPU_DEVICES="2", **cpu))
    for name, expected in weights("single").items():
        np.testing.assert_allclose(weights("pair")[name], expected, atol=1e-5)


def test_a_non_finite_loss_stops_the_run_and_saves_nothing(tmp_path, capsys):
    with pytest.raises(SystemExit, match="1"):
        run("table", "w", {**table_settings(tmp_path), **SHORT, "optimiser.learning_rate": 1e30})
    assert "Non-finite loss at step 2 of the matching stage" in capsys.readouterr().err
    assert saved_steps("w") == {}
    assert not Path("w/model").exists()


def test_a_failed_save_stops_the_run_and_keeps_the_last_checkpoint(tmp_path, capsys):
    settings = {**table_settings(tmp_path), **SHORT, "checkpoint_every": 100}
    with pytest.MonkeyPatch.context() as patch:
        rename = ocp.path.atomicity.AtomicRenameTemporaryPath.finalize

        async def full_disk(self, *args, **options):
            if self.get_final().name == "200":
                raise OSError(28, "No space left on device")
            await rename(self, *args, **options)

        patch.setattr(ocp.path.atomicity.AtomicRenameTemporaryPath, "finalize", full_disk)
        with pytest.raises(SystemExit, match="1"):
            run("table", "w", settings)
    assert "Could not save a checkpoint" in capsys.readouterr().err
    assert saved_steps("w") == {"matching": 100}
    assert run("table", "w", settings)["resumed_from_step"] == 100
