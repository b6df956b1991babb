// speedscope.cjs PROFILE [PICTURE]: open a profile in speedscope, and print the Sandwich table of each thread
// as `tid self total name`, parted by tabs. PICTURE gets a screenshot of the first thread in time order.
const { execSync } = require("node:child_process");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

const [profile, picture] = process.argv.slice(2);
const threads = JSON.parse(require("node:fs").readFileSync(profile, "utf8")).profiles.map((p) => p.name);
const ROW = "tr:not([title]):has(td)"; // those with a title are in the menu of threads
const count = (cell) => cell.split(" ")[0].replaceAll(",", "");

// Waits for the toolbar to name the thread, and for the page to be drawn.
async function showsThread(page, thread) {
    await page.waitForFunction((name) => document.body.innerText.includes(name), thread);
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
}

async function printTable(page, thread) {
    await page.locator(ROW).first().waitFor();
    await showsThread(page, thread);
    const rows = await page.$$eval(ROW, (trs) => trs.map((tr) => [...tr.cells].map((td) => td.textContent)));
    for (const [total, self, name] of rows)
        console.log([thread.match(/\d+/)[0], count(self), count(total), name].join("\t"));
}

async function read(page) {
    await page.goto(pathToFileURL(require.resolve("speedscope/dist/release/index.html")).href);
    await page.setInputFiles("input[type=file]", profile);
    await showsThread(page, threads[0]);
    if (picture) await page.screenshot({ path: picture, clip: { x: 0, y: 0, width: 1200, height: 500 } });
    await page.getByText("Sandwich").click();
    for (const thread of threads) {
        await printTable(page, thread);
        await page.keyboard.press("n");
    }
}

(async () => {
    const browser = await chromium.launch({
        executablePath: execSync("command -v chromium", { encoding: "utf8" }).trim(),
        args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
               "--disable-component-update", "--disable-sync"],
    });
    try {
        // The table draws only the rows that are in sight.
        const page = await browser.newPage({ viewport: { width: 1200, height: 2600 }, locale: "en-US", offline: true });
        page.setDefaultTimeout(30000);
        page.on("dialog", (dialog) => { throw new Error(dialog.message()); });
        await read(page);
    } finally {
        await browser.close();
    }
})();
