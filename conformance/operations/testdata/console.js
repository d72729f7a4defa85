// Uses the console in headless Chromium. Usage: console.js CHROMIUM SCREENSHOT_DIRECTORY SCENARIO URL [ARGUMENT]
import assert from "node:assert/strict";
import { join } from "node:path";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("playwright-core").Locator} Locator */

const [executablePath = "", screenshotDirectory = "", scenario = "", url = "", argument = ""] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath,
  // No name resolves, so neither the browser nor the page can leave the machine.
  args: ["--disable-gpu", "--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
/** @type {string[]} */
const pageErrors = [];

/** @param {import("playwright-core").BrowserContextOptions} options */
async function openConsole(options = {}) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, locale: "en-GB", ...options });
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => pageErrors.push(String(error)));
  page.on("console", (message) => /Content.Security.Policy|Trusted/.test(message.text()) && pageErrors.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || pageErrors.push(`requested ${request.url()}`));
  await page.goto(url);
  return page;
}

/** @param {Page} page @param {string} name */
const saveScreenshot = (page, name) => page.screenshot({ path: join(screenshotDirectory, `${name}.png`) });

/** @param {Locator} within @param {string | RegExp} text */
const waitForText = (within, text) => within.filter({ hasText: text }).first().waitFor();

/** Presses a control as someone without a mouse would.
 * @param {Page} page @param {Locator} control */
async function tabTo(page, control) {
  await control.waitFor();
  for (let tabs = 0; !(await control.evaluate((e) => e === document.activeElement)); tabs++) {
    assert.ok(tabs < 60, `Tab does not reach ${control}`);
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
}

/** @type {Record<string, () => Promise<void>>} */
const scenarios = {
  async incident() {
    const page = await openConsole();
    const [links, detail, dialog] = [page.locator("#list a"), page.locator("#detail"), page.locator("dialog")];
    /** @param {Locator} within @param {string} name */
    const button = (within, name) => within.getByRole("button", { name, exact: true });

    await waitForText(page.locator("#totals"), "1 of 1,000");
    assert.equal(await links.count(), 1000);
    assert.equal(await links.first().textContent(), "billing");
    await saveScreenshot(page, "thousand");

    await page.keyboard.press("/");
    await page.keyboard.type("tenant-42");
    assert.equal(await links.count(), 10);
    for (const key of ["ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
    await waitForText(page.locator("#name"), "shop/tenant-421");
    await page.keyboard.press("/");
    await page.keyboard.type("failing");
    await page.keyboard.press("Enter");
    await waitForText(page.locator("#name"), "shop/billing failing");
    await waitForText(page.locator("#banners"), "422 ledger closed <img src=x");

    await tabTo(page, button(detail, "Pause"));
    await waitForText(page.locator("#name"), "paused");
    await waitForText(page.locator("#history"), "Paused");
    await fetch(argument);

    await tabTo(page, button(detail, "Next"));
    await button(detail, "<i>order</i>").waitFor({ state: "detached" });
    await tabTo(page, button(detail, "Previous"));
    await tabTo(page, button(detail, "<i>order</i>"));
    await waitForText(dialog, "<b>bold</b>");
    assert.equal(await dialog.locator("pre").textContent(),
      String.raw`<img src=x onerror="document.title='owned'"><script>document.title='owned'</script>\x1b[31m\x1b]0;owned\x07\u202e`);
    assert.equal(await page.locator("main :is(img, script, i), dialog :is(img, script, i, b)").count(), 0);
    await saveScreenshot(page, "hostile");
    await tabTo(page, button(dialog, "Redrive"));
    await waitForText(page.locator("#notice"), "Redrove 1 event. Delivery is paused");
    await waitForText(page.locator("#tiles"), /Parked19/);

    await detail.getByLabel("Last status").fill("5xx");
    await page.keyboard.press("Enter");
    await waitForText(page.locator("#parked"), "No parked event matches.");
    await detail.getByLabel("Last status").fill("422");
    await page.keyboard.press("Enter");
    await waitForText(page.locator("#parked"), "plain-");
    await tabTo(page, button(detail, "Redrive matching…"));
    await tabTo(page, button(dialog, "Redrive"));
    await waitForText(page.locator("#notice"), "Redrove 19 events.");
    await tabTo(page, button(detail, "Resume"));
    await waitForText(page.locator("#name"), "active");
    await waitForText(page.locator("#tiles"), /In flight0Backlog0Waiting to retry0Parked0/);

    await tabTo(page, button(detail, "Replay…"));
    await dialog.getByLabel("From position").fill("soon");
    await page.keyboard.press("Enter");
    await waitForText(dialog, '"soon" is not a position');
    await saveScreenshot(page, "replay");
    await dialog.getByLabel("From position").fill("");
    await page.keyboard.press("Enter");
    await waitForText(page.locator("#notice"), "Replaying 20 stored events.");
    await waitForText(page.locator("#history"), "Replay from");
    assert.notEqual(await page.title(), "owned");

    await page.context().setOffline(true);
    await waitForText(page.locator("#offline"), "Cannot reach the dispatcher");
    await page.context().setOffline(false);
    await page.locator("#offline").waitFor({ state: "hidden" });
  },

  async outage() {
    const page = await openConsole();
    await waitForText(page.locator("#banners"), /Next retry in .*read-only during failover/);
    await waitForText(page.locator("#plot"), /Capped at 10m.*Uncapped: over 292 years/);
    await waitForText(page.locator("#parked"), "unknown currency");
    await waitForText(page.locator("#failures td:nth-child(3)"), "2");
    await waitForText(page.locator("#list tr", { hasText: "shipping" }), /active[1-9][\d.]*\/s/);
    const backgrounds = new Set();
    for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
      await page.emulateMedia({ colorScheme });
      backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
      await saveScreenshot(page, colorScheme);
    }
    assert.equal(backgrounds.size, 2);
    await page.setViewportSize({ width: 420, height: 1500 });
    await saveScreenshot(page, "narrow");
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "a narrow page scrolls sideways");
  },

  async token() {
    const page = await openConsole({ httpCredentials: { username: "anyone", password: argument } });
    await page.getByRole("button", { name: "Pause" }).click();
    await waitForText(page.locator("#name"), "paused");
  },

  async foreign() {
    const page = await browser.newPage();
    await page.goto(argument);
    const read = await page.evaluate(async (admin) => {
      const ignored = () => "refused";
      await fetch(`${admin}/api/v1/subscriptions/Trigger/shop/billing/pause`, { method: "POST", mode: "no-cors" }).catch(ignored);
      return Promise.all(["/api/v1/topics", "/metrics"].map((path) => fetch(admin + path).then((r) => r.text(), ignored)));
    }, url);
    assert.deepEqual(read, ["refused", "refused"]);
    await page.setContent(`<iframe src="${url}"></iframe>`);
    assert.equal(await page.frameLocator("iframe").locator("#list").count(), 0);
  },
};

try {
  await (scenarios[scenario] ?? assert.fail(`no scenario ${scenario}`))();
  assert.deepEqual(pageErrors, []);
} catch (error) {
  for (const page of browser.contexts().flatMap((c) => c.pages())) await saveScreenshot(page, `failed-${scenario}`);
  console.error(pageErrors);
  throw error;
} finally {
  await browser.close();
}
