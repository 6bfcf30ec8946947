"""How much an annotator reads for each step judged, and how high a record is, in Argilla's pages at 1440 by 1000.

It draws from a copy of a labelled workspace, and opens each record in Chromium with its folds closed.
Run: python benchmarks/review_records.py WORKSPACE (--budget N | --conversations N) [--screenshots FOLDER]
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from flywheel.review.reviewer import Login, open_reviewer
from flywheel.review.status import record_links
from flywheel.review.sync import push
from flywheel.workspace import Workspace

# innerText leaves out what is folded or hidden. A run of white space counts once.
MEASURE = """fields => ({
    characters: fields.innerText.replace(/\\s+/g, " ").length,
    pixels: fields.offsetHeight,
    text: fields.textContent,
})"""


def sign_in(page: Page, login: Login) -> None:
    page.goto(f"{login.url}/sign-in")
    page.fill("input[name=Username]", login.user)
    page.fill("input[name=Password]", login.password or "")
    page.click("button[type=submit]")
    page.wait_for_url(lambda url: "sign-in" not in url)


def measure(page: Page, links: dict[str, str], screenshots: Path | None) -> list[dict[str, int]]:
    records: list[dict[str, int]] = []
    while links:
        step_id, link = next(iter(links.items()))
        page.goto(link)
        page.locator(".fields", has_text=step_id).wait_for(state="attached")
        record = page.locator(".fields").evaluate(MEASURE)
        text = record.pop("text")
        rest = {other: link for other, link in links.items() if other not in text}
        records.append(record | {"steps": len(links) - len(rest)})
        links = rest
        if screenshots and len(records) <= 8:
            page.screenshot(path=screenshots / f"{len(records)}.png")
    return records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--screenshots", type=Path)
    options, size = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        home = Path(shutil.copytree(options.workspace, f"{folder}/workspace"))
        Workspace(home).settings_path.write_text("[review]\nport = 0\ndouble_share = 0\n")
        draw = [Path(sys.executable).with_name("flywheel"), "review", "draw", *size, "--seed", "1", "--json"]
        picks = subprocess.check_output(draw, env=os.environ | {"FLYWHEEL_HOME": str(home)}).splitlines()
        workspace = Workspace(home)
        reviewer = open_reviewer(workspace)
        with reviewer.running():
            push(workspace)
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
            page = browser.new_page(viewport={"width": 1440, "height": 1000})
            sign_in(page, reviewer.login())
            step_ids = [json.loads(pick)["step_id"] for pick in picks]
            links = record_links(workspace, step_ids)
            records = measure(page, {step_id: links[step_id] for step_id in step_ids}, options.screenshots)
    steps, heights = sum(record["steps"] for record in records), [record["pixels"] for record in records]
    print(f"{len(records)} records, {steps} steps")
    print(f"Characters shown for each step: {sum(record['characters'] for record in records) / steps:,.0f}")
    print(f"Height in pixels: median {statistics.median(heights):,.0f}, from {min(heights):,} to {max(heights):,}")


if __name__ == "__main__":
    main()
