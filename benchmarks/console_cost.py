"""What an open console costs a station, and whether its tab's memory stays flat.

A real station replays simulated sea, with one alert rule, and Chromium shows its live view. The
station's processor time is taken with no console, with one, and with that one also listening. A
replay at full speed fills a core anyway, so there only the threads that serve are counted.
"""

import shutil
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import soundfile
from playwright.sync_api import sync_playwright

from benchmarks.common import print_table, start
from otolith_dsp.simulation import Sea
from tests.service.support import Station

# Rate in hertz, channels and speed.
LIVE_CASES = ((1000, 1, 1), (48_000, 1, 1), (48_000, 8, 1), (384_000, 1, 1))
CASES = (*LIVE_CASES, (2000, 1, 0), (48_000, 1, 0), (384_000, 1, 0))
SEA_S = 40
# Above the speed of an unpaced replay.
FULL_SPEEDS = {2000: 2000, 48_000: 400, 384_000: 70}
# For the page to load, and for its first half minute to be drawn.
SETTLING_S = 3
MEMORY_SPEED = 8
MEMORY_READINGS = 6


@contextmanager
def replaying(rate_hz, channels, speed, wall_s):
    sea, _ = Sea(0, rate_hz=rate_hz, channels=1).read(SEA_S * rate_hz)
    sea = np.column_stack([np.roll(sea[:, 0], rate_hz * place) for place in range(channels)])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with soundfile.SoundFile(folder / "sea.wav", "w", rate_hz, channels, "PCM_16") as file:
            for _ in range(round((wall_s + 20) * (speed or FULL_SPEEDS[rate_hz]) / SEA_S) + 1):
                file.write(sea)
        (folder / "station.toml").write_text(
            f'data_dir = "store"\n[streams.sea]\npaths = ["sea.wav"]\nspeed = {speed}\n'
            '[alerts.whales]\nlabels = ["baleen_whale", "toothed_whale"]\n'
        )
        with Station("serve", "--config", folder / "station.toml", cwd=folder) as station:
            while not heard_s(station):
                time.sleep(0.2)
            yield station
            assert station.get("/healthz").json()["streams"]["sea"]["state"] == "listening"


def heard_s(station):
    return station.get("/healthz").json()["streams"]["sea"]["heard_s"]


def open_page(browser, station):
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.goto(f"http://{station.address}/")
    page.get_by_role("meter").wait_for()
    return page


def cost(browser, rate_hz, channels, speed, seconds):
    with replaying(rate_hz, channels, speed, 3 * (seconds + SETTLING_S)) as station:
        process = psutil.Process(station.process.pid)
        # The main thread runs the server, whose workers are started when they are first needed.
        left_out = set() if speed else {thread.id for thread in process.threads()} - {process.pid}

        def used_s():
            threads = (thread for thread in process.threads() if thread.id not in left_out)
            return {thread.id: thread.user_time + thread.system_time for thread in threads}

        def percent():
            time.sleep(SETTLING_S)
            before_s = used_s()
            time.sleep(seconds)
            spent_s = sum(now_s - before_s.get(id, 0) for id, now_s in used_s().items())
            return 100 * spent_s / seconds

        alone = percent()
        page = open_page(browser, station)
        watching = percent()
        page.get_by_role("button", name="Listen").click()
        listening = percent()
        page.close()
    added = (f"{each - alone:+.1f}%" for each in (watching, listening))
    return f"{rate_hz / 1000:g} kHz", channels, speed or "full", f"{alone:.1f}%", *added


def memory(browser, seconds):
    with replaying(48_000, 1, MEMORY_SPEED, seconds) as station:
        page = open_page(browser, station)
        page.get_by_role("button", name="Listen").click()
        tab, whole = page.context.new_cdp_session(page), browser.new_browser_cdp_session()
        tab.send("Performance.enable")
        for _ in range(MEMORY_READINGS):
            page.wait_for_timeout(1000 * seconds / MEMORY_READINGS)
            tab.send("HeapProfiler.collectGarbage")
            now = {m["name"]: m["value"] for m in tab.send("Performance.getMetrics")["metrics"]}
            processes = whole.send("SystemInfo.getProcessInfo")["processInfo"]
            tabs = (psutil.Process(p["id"]) for p in processes if p["type"] == "renderer")
            yield (
                f"{heard_s(station) / 60:.0f}",
                station.get("/v1/detections?limit=1").json()["detections"][0]["id"],
                f"{now['JSHeapUsedSize'] / 1e6:.1f}",
                f"{now['Nodes']:.0f}",
                f"{max(each.memory_info().rss for each in tabs) / 1e6:.0f}",
            )
        page.close()


def main():
    options = start(
        __doc__,
        ("cost", "memory"),
        seconds=(10, "for each reading of the cost"),
        memory_seconds=(240, f"for the tab's memory, at {MEMORY_SPEED} times real time"),
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--no-proxy-server"]
        )
        if "cost" in options.only:
            header = ("Rate", "Channels", "Speed", "No console", "A console", "Listening too")
            print_table(header, (cost(browser, *case, options.seconds) for case in CASES))
        if "memory" in options.only:
            header = ("Minutes of sound", "Detections", "Script heap, MB", "Nodes", "Process, MB")
            print_table(header, memory(browser, options.memory_seconds))


if __name__ == "__main__":
    main()
