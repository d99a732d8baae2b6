// Uses reports in a real browser. Its arguments are the browser, and the folder that tests/report.rs has filled.
import assert from "node:assert/strict";
import { createRequire } from "node:module";

const { chromium } = createRequire(`${process.env.SDK_FOLDER}/`)("playwright-core");
const [executablePath, folder] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage({ viewport: { width: 1100, height: 900 } });
page.setDefaultTimeout(20_000);
const faults = [];
page.on("pageerror", (error) => faults.push(error));
page.on("request", (request) => /^(file|data|blob):/.test(request.url()) || faults.push(request.url()));

const open = (name) => page.goto(`file://${folder}/${name}`);
const shows = (where, text) => page.locator(where, { hasText: text }).first().waitFor();
const chosen = () => page.locator("#choice").inputValue();

// A plan whose phases ran side by side, and one of which is blocked.
await open("plan.html");
await shows("#verdict", /Blocked.*exit code 3.*needs the <b>key/s);
await shows(".phase[open]", /P2.*BLOCKED/s);
await shows("#attention", "is not merged");
await shows("#identity", /on the branch main at commit \w{12}\. To go on: agent resume/);
await page.locator("#find").fill("ONERROR");
await page.keyboard.press("Enter");
await page.getByRole("link", { name: "the diff of a" }).click();
await shows(".file[open] .diff", "+<img src=x onerror=alert(1)>");
await shows(".file[open] mark", "onerror");
await page.locator(".phase > summary", { hasText: "Phase 1: P1" }).click();
await shows(".phase[open] .handoff", "Made a.");
assert.equal(await page.locator("#schedule .lane").count(), 2);
await page.getByRole("link", { name: "cat a" }).first().click();
await shows("dialog[open]", /check: cat a.*<img src=x/s);
assert.equal(await page.locator("img").count(), 0);

// A long task with a subagent. Its parent's next request is the parent's again.
await open("task.html#request=3");
await shows("#heading", "Request 3, in “go”");
await page.waitForFunction(() => scrollY > 0);
assert.equal(await page.locator("#messages .row", { hasText: "Only the subagent" }).count(), 1);
assert.deepEqual(await page.locator("#chart .name").allTextContents().then((it) => it.at(-1)), "go");
await open("task.html#request=2");
await shows(".reply", "Nothing is here.");
await open("task.html#request=4");
await shows(".row.new", "plain red");
await shows(".row.new", "shell command: printf");

// Stepping keeps the keyboard and open rows, and the address follows.
const row = page.locator(".row", { hasText: "plain red" }).last();
await row.locator(".gist").click();
await page.keyboard.press("ArrowRight");
await shows("#heading", "Request 5,");
assert.ok(await row.evaluate((it) => it.open && it.contains(document.activeElement) && !it.matches(".new")));
await page.locator("#choice").press("End");
await shows(".reply", "The very end.");
await page.waitForURL(/#request=64$/);
await shows("#news", /Since request 63: \d+ new/);

// Browsers take about 200 changes of the address in ten seconds.
for (let press = 0; press < 260; press += 1) await page.keyboard.press(press % 2 ? "ArrowRight" : "ArrowLeft");
await page.keyboard.press("ArrowLeft");
await page.waitForURL(/#request=63$/);
await page.locator("#choice").press("End");

// What was cut is marked, a search lands in it, and closing the dialog leaves nothing for Back to go through.
await page.locator("#find").fill("line 4500");
await page.keyboard.press("Enter");
await page.locator("#hits a").click();
await shows("dialog[open] .cut mark", "line 4500");
assert.equal(await page.locator("dialog .cut", { hasText: "line 9000" }).count(), 0);
await page.keyboard.press("Escape");
await page.waitForURL((url) => !url.hash.includes("result"));
await page.goBack();
await page.waitForURL(/#request=64$/);

// A result can be followed from a search, to where it left, and back.
await page.locator("#find").fill("COMPUTE_14_49(");
await page.keyboard.press("Enter");
await shows("#hits", /Found in 1 text.*in requests \d+ to \d+/s);
await page.locator("#hits a").click();
await shows("dialog[open]", /m14\.rs.*first saw it in request \d+.*left the context at request \d+ \(.*compute_14_49/s);
await page.locator("dialog a").nth(1).click();
await page.locator("dialog[open]").waitFor({ state: "detached" });
await shows("#edits", "pruned");
assert.notEqual(await chosen(), "63");
await page.goBack();
await shows("#heading", "Request 64,");
assert.equal(await chosen(), "63");
await page.goto("about:blank");
await page.goBack();
await shows("#heading", "Request 64,");
assert.equal(await chosen(), "63");
await page.keyboard.press("Escape");
await page.waitForURL((url) => !url.hash.includes("result"));

// A tombstone leads to what it stands for, and a long list of ids opens.
const tombstone = page.locator(".row.gone").last();
await tombstone.locator(".gist").click();
await tombstone.locator("pre a").first().click();
await shows("dialog[open]", "It left the context");
await open("long.html");
const more = page.getByRole("button", { name: /and \d+ more/ });
const hidden = Number(/\d+/.exec(await more.textContent())[0]);
await more.click();
assert.equal(await page.locator("#edits a").count(), 6 + hidden);

// The end of a long transcript is in compressed chunks, and its chart is legible on a narrow screen.
await page.setViewportSize({ width: 380, height: 700 });
await open("long.html#request=2100&find=value_2098_79");
await shows(".row.new", "value_2098_0");
await shows("#hits", "Found in 1 text.");
const heights = (what) => page.locator(what).evaluateAll((all) => all.map((it) => it.getBoundingClientRect().height));
assert.ok(Math.max(...(await heights("#chart polygon"))) > 100);
assert.ok(Math.min(...(await heights("#chart text"))) >= 11);
assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));

assert.deepEqual(faults, []);
await browser.close();
