// Drives the console in headless Chromium. console.py starts the store, and names it in the environment.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { execFileSync } from "node:child_process";
import { log } from "node:console";
import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { env } from "node:process";

// The package is on NODE_PATH, which `import` ignores.
const { chromium } = createRequire(import.meta.url)("playwright-core");

assert(env.CONSOLE_URL, "run this through console.py");
const PAGES = {
  overview: "/",
  drives: "/drives",
  activity: "/activity",
  buckets: "/buckets",
  browse: "/browse?bucket=photos",
  object: "/object?bucket=photos&key=notes.txt",
  settings: "/settings?bucket=photos",
  trash: "/trash?bucket=photos",
  snapshots: "/snapshots",
  users: "/users",
  user: "/user?name=backup",
  policies: "/policies",
  calculator: "/calculator",
};
const HOSTILE = `<img src=x onerror="alert(1)"> & 'é+%.html`;

const browser = await chromium.launch({ executablePath: env.CHROMIUM, args: ["--disable-background-networking"] });
const page = await browser.newPage({ baseURL: env.CONSOLE_URL, viewport: { width: 1280, height: 800 } });
page.setDefaultTimeout(90_000);
const complaints = [];
page.on("pageerror", (error) => complaints.push(error.message));
page.on("console", (message) => /Content.Security.Policy/i.test(message.text()) && complaints.push(message.text()));
page.on("request", (request) => request.url().startsWith(env.CONSOLE_URL) || complaints.push(request.url()));
page.on("dialog", (dialog) => {
  if (dialog.type() === "alert") complaints.push("a name ran as a script");
  return dialog.accept();
});

const shardwell = (...words) => execFileSync(env.SHARDWELL_BINARY, words);
const see = (text) => page.getByText(text).first().waitFor();
const row = (name) => page.getByRole("row").filter({ hasText: name }).first();
const link = (name, within = page) => within.getByRole("link", { name, exact: true }).first().click();
const fill = (label, text) => page.getByLabel(label, { exact: true }).first().fill(text);
const shoot = (name) => page.screenshot({ path: `${env.SCREENSHOTS}/${name}.png`, fullPage: true });

async function press(name, within = page) {
  await Promise.all([page.waitForEvent("load"), within.getByRole("button", { name, exact: true }).first().click()]);
}

async function upload(files) {
  await Promise.all([page.waitForEvent("load"), page.getByLabel("Upload").setInputFiles(files)]);
}

async function download(within) {
  const [saved] = await Promise.all([page.waitForEvent("download"), link("Download", within)]);
  return readFileSync(await saved.path());
}

const text = (name, content) => ({ name, mimeType: "text/html", buffer: Buffer.from(content) });

async function logInByKeyboard() {
  await page.goto("/buckets");
  await shoot("login");
  for (const secret of ["a wrong one", env.SHARDWELL_ROOT_PASSWORD]) {
    await page.locator("input:focus").pressSequentially(env.SHARDWELL_ROOT_USER);
    await page.keyboard.press("Tab");
    await page.keyboard.type(secret);
    await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  }
  await see("Make a bucket");
}

async function uploadDeleteAndRestore() {
  await fill("Name", "photos");
  await press("Make");
  await link("photos");
  const large = randomBytes(70 * 2 ** 20);
  writeFileSync(`${env.SCRATCH}/video.mp4`, large);
  await upload(`${env.SCRATCH}/video.mp4`);
  await upload([text("notes.txt", "first"), text(HOSTILE, "<script>alert(1)</script>"), text("draft.txt", "x")]);
  assert(large.equals(await download(row("video.mp4"))));

  await press("Delete", row("draft.txt"));
  await press("Delete", row(HOSTILE));
  assert.equal(await page.getByText(HOSTILE).count(), 0);
  await link("Trash", page.getByRole("main"));
  await press("Restore", row(HOSTILE));
  await see("Restored 1 object");
  await page.goto(PAGES.browse);
  assert.equal(String(await download(row(HOSTILE))), "<script>alert(1)</script>");

  await fill("Names that start with", "2026/");
  await press("Show");
  await upload([text("in a folder.txt", "x")]);
  await page.getByLabel("Folders").getByText("photos").click();
  await link("2026/");
  await see("in a folder.txt");
}

async function useVersionsAndShare() {
  await page.goto(PAGES.settings);
  await press("Turn on");
  await fill("Quota", "1TiB");
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  assert.equal(await page.getByLabel("Quota").inputValue(), "1 TiB");
  await page.goto(PAGES.browse);
  await upload([text("notes.txt", "second")]);
  await press("Delete", row("notes.txt"));
  await page.getByLabel("With deleted versions").check();
  await press("Show");
  await link("notes.txt");
  await press("Undelete");
  assert.equal(String(await download(row("null"))), "first");
  assert.equal(await page.locator("[data-shard=ok]").count(), 16);
  await press("Make a share link");
  assert.equal(await (await fetch(await page.getByLabel("Link", { exact: true }).inputValue())).text(), "second");
}

async function manageSnapshotsAndUsers() {
  await link("Snapshots");
  await fill("Of", "photos/");
  await fill("Name", "photos-monday/");
  await press("Take");
  await row("photos-monday").waitFor();

  await link("Policies");
  await fill("Name", "readers");
  const policy = await page.getByLabel("JSON").inputValue();
  await page.getByLabel("JSON").fill("{ not JSON");
  await press("Save");
  assert.equal(await page.getByLabel("JSON").inputValue(), "{ not JSON");
  await page.getByLabel("JSON").fill(policy.replaceAll("BUCKET", "photos"));
  await press("Save");

  await link("Users");
  await fill("Group", "staff");
  await press("Add a group");
  await fill("Name", "backup");
  await page.getByRole("combobox").first().selectOption("readers");
  await press("Add a user");
  assert.equal((await page.getByLabel("Secret key").inputValue()).length, 40);
  await link("backup");
  await press("Add a key");
  await press("Revoke");
  await press("Add", page.locator("section").filter({ hasText: "Groups" }));
  assert.deepEqual(JSON.parse(shardwell("user", "list", "--json"))[0].groups, ["staff"]);
}

async function failADriveAndWatchItHeal() {
  await link("Overview");
  await see("Your data is safe");
  shardwell("config", "set", "repair.rate", "1MiB");
  renameSync(env.DRIVE, `${env.DRIVE}.dead`);
  await page.locator("[data-drive=offline]").waitFor();
  await see("with less protection");
  await shoot("overview-degraded");
  mkdirSync(env.DRIVE);
  await page.locator("[data-drive=offline]").waitFor({ state: "detached" });
  await row("repair").filter({ hasText: "running" }).waitFor();
  await shoot("overview-repairing");
  shardwell("config", "set", "repair.rate", "unlimited");
  await see("Your data is safe");
}

async function openManyKeys() {
  for (const prefix of ["", env.CROWDED_PREFIX]) {
    await page.goto(`/browse?bucket=${env.CROWDED_BUCKET}&prefix=${prefix}`);
    const milliseconds = await page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart");
    log(`  /${prefix} of ${env.CROWDED_KEYS} keys opened in ${Math.round(milliseconds)} ms`);
  }
  const first = await page.getByRole("rowheader").allTextContents();
  await link("Next page");
  await page.getByRole("link", { name: "First page" }).waitFor();
  assert(first.length === 100 && first.at(-1) < (await page.getByRole("rowheader").first().textContent()));
}

async function lookAtEveryPage() {
  await page.goto(PAGES.activity);
  await page.getByRole("img", { name: "Capacity" }).waitFor();
  for (const [look, width, colorScheme] of [
    ["light", 1280, "light"],
    ["dark", 1280, "dark"],
    ["phone", 375, "light"],
  ]) {
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    for (const [name, path] of Object.entries(PAGES)) {
      assert.equal((await page.goto(path)).status(), 200);
      assert((await page.evaluate("document.documentElement.scrollWidth")) <= width, `${name} is too wide`);
      await shoot(`${name}-${look}`);
    }
  }
  await press("Log out");
  await page.goto("/");
  await see("Secret key");
}

try {
  for (const step of [
    logInByKeyboard,
    uploadDeleteAndRestore,
    useVersionsAndShare,
    manageSnapshotsAndUsers,
    failADriveAndWatchItHeal,
    openManyKeys,
    lookAtEveryPage,
  ]) {
    log(step.name);
    await step();
    assert.deepEqual(complaints, []);
  }
} catch (error) {
  await shoot("failure");
  throw error;
} finally {
  await browser.close();
}
