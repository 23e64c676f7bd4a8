import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import axe from 'axe-core';
import { expect } from 'vitest';

const WIDTHS = [320, 390, 1280];
const SCHEMES = ['light', 'dark'];

async function listSeriousViolations(page) {
  // The pages' content security policy forbids an added script tag, but does not apply to the debugger.
  if (!(await page.evaluate('Boolean(window.axe)'))) await page.evaluate(axe.source);
  const { violations } = await page.evaluate("axe.run({ resultTypes: ['violations'] })");
  return violations
    .filter(({ impact }) => impact === 'serious' || impact === 'critical')
    .flatMap(({ id, nodes }) => nodes.map(({ html, failureSummary }) => `${id}: ${html}\n${failureSummary}`));
}

async function setView(page, width, colorScheme) {
  await page.setViewportSize({ width, height: 800 });
  await page.emulateMedia({ colorScheme });
  // Charts follow their boxes one frame later.
  await page.evaluate('new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))');
}

/**
 * Checks the state that a page is in. It must not scroll sideways, and axe-core must find no serious violation, on a
 * narrow dark screen or a wide light one. With `$COVEY_SCREENSHOTS`, it also saves `STATE-WIDTH-SCHEME.png` in that
 * folder, at three widths in both schemes.
 */
export async function checkPage(page, state) {
  const viewport = page.viewportSize();
  const folder = process.env.COVEY_SCREENSHOTS;
  if (folder) {
    mkdirSync(folder, { recursive: true });
    for (const width of WIDTHS)
      for (const scheme of SCHEMES) {
        await setView(page, width, scheme);
        await page.screenshot({ path: join(folder, `${state}-${width}-${scheme}.png`), fullPage: true });
      }
  }
  for (const [width, scheme] of [
    [320, 'dark'],
    [1280, 'light'],
  ]) {
    await setView(page, width, scheme);
    const where = `${state}, at ${width} px, ${scheme}`;
    expect(await page.evaluate('document.documentElement.scrollWidth'), where).toBeLessThanOrEqual(width);
    expect(await listSeriousViolations(page), where).toEqual([]);
  }
  await page.setViewportSize(viewport);
}

/** Presses Tab until `locator` has the focus, as someone without a mouse would. */
export async function tabTo(page, locator) {
  await locator.waitFor();
  for (let presses = 0; presses < 200; presses++) {
    if (await locator.evaluate((element) => element === document.activeElement)) return;
    await page.keyboard.press('Tab');
  }
  throw new Error(`The Tab key does not reach ${locator}.`);
}
