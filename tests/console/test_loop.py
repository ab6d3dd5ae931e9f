"""The whole loop in a browser: an unknown sound is labelled, learnt, and named the next time."""

from playwright.sync_api import expect

from tests.service.teaching import Piped, warbles

LABEL = "<i>warble</i>"


def test_a_new_sound_is_labelled_and_after_retraining_arrives_with_its_label(
    open_console, tmp_path
):
    with Piped("--data-dir", tmp_path) as station:
        page = open_console(station, "#/models")
        expect(page.get_by_text("Nothing has been reviewed yet.")).to_be_visible()
        station.play(warbles(6, 0))
        first = station.warbles(6)
        assert "unknown" in {row["label"] for row in first}

        page.get_by_role("link", name="Review detections").click()
        for row in first:
            expect(page.locator(f"[role=option][data-id='{row['id']}']")).to_be_visible()
        page.keyboard.press("a")
        page.keyboard.press("l")
        page.keyboard.type(LABEL)
        page.keyboard.press("Enter")
        expect(page.locator("#toast")).to_contain_text(f"Labelled {LABEL}")

        page.get_by_role("link", name="Retrain", exact=True).click()
        expect(page.locator(".review-counts")).to_contain_text(LABEL)
        page.get_by_role("button", name="Retrain").press("Enter")
        expect(page.locator(".verdict")).to_contain_text("Better")
        expect(page.locator(".comparison table")).to_contain_text(LABEL)
        page.get_by_role("button", name="Use this model").press("Enter")
        expect(page.locator(".in-use h2")).to_contain_text("retrained-1")
        assert page.locator(".models i:not(:empty)").count() == 0

        page.get_by_role("link", name="Live").click()
        station.play(warbles(1, 1))
        newest = station.warbles(7)[-1]
        assert (newest["label"], newest["review"]) == (LABEL, None)
        expect(page.locator("#view").get_by_text(LABEL).first).to_be_visible()

        page.get_by_role("link", name="Retrain", exact=True).click()
        page.get_by_role("button", name="Switch to this model").click()
        expect(page.locator(".in-use h2")).to_contain_text("builtin")
        station.play(warbles(1, 2))
        assert station.warbles(8)[-1]["model"] == first[0]["model"]
