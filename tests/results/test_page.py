"""The report of the committed tables, in Chromium."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

try:
    from selenium import webdriver
    from selenium.webdriver.common.by import By
except ImportError:
    webdriver = None

TABLES = Path(__file__).parents[2] / "results" / "h100"
CHROMEDRIVER = shutil.which("chromedriver")
ON_SCREEN = (
    "const box = arguments[0].getBoundingClientRect(); return box.height > 0 && box.top >= 0 && box.top < innerHeight"
)


@unittest.skipUnless(webdriver and CHROMEDRIVER, "needs selenium and chromedriver")
class Page(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        subprocess.run([os.environ["FUSEKIT_DRIVER"], "report", TABLES, "--out", folder.name], check=True)
        cls.address = (Path(folder.name) / "index.html").as_uri()
        options = webdriver.ChromeOptions()
        for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1280,800"):
            options.add_argument(flag)  # Chromium's sandbox does not start as root, which CI is.
        cls.browser = webdriver.Chrome(options, webdriver.ChromeService(CHROMEDRIVER))
        cls.addClassCleanup(cls.browser.quit)

    def setUp(self) -> None:
        self.browser.get(self.address)
        self.losses = self.browser.find_element(By.CSS_SELECTOR, "#losses table")

    def tearDown(self) -> None:
        self.assertEqual(self.browser.get_log("browser"), [])

    def column(self, table: object, title: str) -> list[str]:
        """The cells that the filter leaves."""
        return self.browser.execute_script(
            """const [table, title] = arguments;
            const column = [...table.rows[0].cells].findIndex(cell => cell.textContent === title);
            return [...table.tBodies[0].rows].filter(row => row.checkVisibility())
                                             .map(row => row.cells[column].textContent)""",
            table,
            title,
        )

    def test_the_first_screen_has_the_losses_worst_first(self) -> None:
        rows = [row for file in TABLES.glob("*.json") for row in json.loads(file.read_text())["rows"]]
        stored = sorted(row["speedup"] for row in rows if "speedup" in row)
        shown = [float(text.removesuffix("x")) for text in self.column(self.losses, "speed-up")]
        # A stored speed-up has four digits, so a stored 1 may be a loss.
        self.assertTrue(0 < sum(x < 1 for x in stored) <= len(shown) <= sum(x <= 1 for x in stored))
        for got, wanted in zip(shown, stored, strict=False):
            self.assertAlmostEqual(got, wanted, delta=1e-3)
        for line in self.losses.find_elements(By.CSS_SELECTOR, "tbody tr")[:5]:
            self.assertTrue(self.browser.execute_script(ON_SCREEN, line))

    def test_every_loss_links_to_a_plot_of_its_op_and_a_click_unfolds_it(self) -> None:
        links = self.browser.execute_script(
            """return [...arguments[0].tBodies[0].rows].map(row => row.querySelector("a")).map(link => {
                const plot = document.getElementById(link.hash.slice(1));
                return [link, link.textContent, plot, plot.textContent, plot.closest("details") !== null]; })""",
            self.losses,
        )
        for _, case, _, plot_text, _ in links:
            op, *_, dtype, direction = case.split()
            self.assertIn(f"{op} {dtype} {direction}", plot_text)
        for link, _, plot, _, _ in {entry[-1]: entry for entry in links}.values():  # one folded plot, and one open
            self.assertFalse(self.browser.execute_script(ON_SCREEN, plot))
            self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", link)
            link.click()
            self.assertTrue(self.browser.execute_script(ON_SCREEN, plot))

    def test_a_click_on_a_title_sorts_by_number_and_a_second_reverses(self) -> None:
        times = sorted(map(float, self.column(self.losses, "µs")))
        for wanted in (times, times[::-1]):
            self.losses.find_element(By.XPATH, ".//button[.='µs']").click()
            self.assertEqual(list(map(float, self.column(self.losses, "µs"))), wanted)

    def test_a_filter_keeps_the_lines_with_every_word(self) -> None:
        cases = self.column(self.losses, "case")
        op, *_, dtype, _ = cases[0].split()
        self.browser.find_element(By.CSS_SELECTOR, "#losses input").send_keys(f"{op.upper()} {dtype}")
        kept = self.column(self.losses, "case")
        self.assertEqual([case for case in kept if op in case], [c for c in cases if op in c and dtype in c])
        self.assertLess(len(kept), len(cases))
        self.assertEqual(
            self.browser.find_element(By.CSS_SELECTOR, "#losses output").text, f"{len(kept)} of {len(cases)}"
        )

    def test_a_table_of_cases_filters_by_a_whole_value(self) -> None:
        table = self.browser.find_element(By.XPATH, "//details//table[.//th[.='rows']]")
        table.find_element(By.XPATH, "ancestor::details/summary").click()
        before = self.column(table, "rows")
        table.find_element(By.XPATH, "../preceding-sibling::input[1]").send_keys(f"rows={before[0]}")
        self.assertEqual(self.column(table, "rows"), [before[0]] * before.count(before[0]))
