from playwright.sync_api import expect

from tests.service.support import Serving
from tests.service.test_soundscape import store_minutes


def test_levels_are_plotted_follow_the_station_and_zoom(tmp_path, open_console):
    with Serving(tmp_path) as station:
        with station.storing() as batch:
            store_minutes(batch, [-60, -50, -40])
        page = open_console(station, "#/levels")
        expect(page.get_by_label("Broadband level")).to_contain_text("Median120.0 dB re 1 µPa")
        with station.storing() as batch:
            store_minutes(batch, [-30], first=4)
        expect(page.get_by_text("Last minute: 140.0 dB re 1 µPa")).to_be_visible()
        chart = page.get_by_label("Levels over time")
        chart.get_by_role("application").press("ArrowRight")
        expect(chart).to_contain_text("SPL 110.0 dB re 1 µPa · peak 122.0 · loudest band 10 Hz")
        page.keyboard.press("Enter")
        expect(page.get_by_label("Broadband level")).to_contain_text("Median110.0")
