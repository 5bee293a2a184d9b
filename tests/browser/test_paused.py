"""Pausing and continuing a real process from the tab."""

from playwright.sync_api import expect

from tests.support.programs import PAUSE_LINE, STEP_LINE, TRAINING, private_environment, running
from tests.support.server import serve


def test_a_program_is_stepped_continued_and_gone_when_it_dies(open_tab, tmp_path):
    script, logs, environment = tmp_path / "train.py", tmp_path / "logs", private_environment(tmp_path)
    script.write_text(TRAINING)
    logs.mkdir()
    with serve(logs, env=environment) as server:
        tab = open_tab(server)
        banner = tab.role("group", "Paused: run")
        with running(script, logs / "run", env=environment) as process:
            expect(banner).to_contain_text(f"run is paused in step 4, at train.py:{PAUSE_LINE}")
            tab.click("Open x")
            tab.expect_cells([[4, 1], [2, 3]])
            tab.click("Next step")
            expect(banner).to_contain_text(f"after step 5, at train.py:{STEP_LINE}")
            tab.expect_cells([[5, 1], [2, 3]])
            tab.click("Continue")
            expect(banner).to_contain_text("after step 8, which has the first bad value")
            tab.click("Open x")
            tab.expect_cells([[8, 1], [2, "NaN"]])
            assert process.poll() is None
            tab.click("Continue")
            assert process.wait(120) == 0
            expect(banner).to_have_count(0)
        with running(script, logs / "doomed", env=environment):
            expect(tab.role("group", "Paused: doomed")).to_be_visible()
        expect(tab.role("button", "Continue")).to_have_count(0)
