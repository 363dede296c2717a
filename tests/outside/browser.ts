// Chromium through Playwright. Each page has a context of its own, so pages share no cookies.

import axe from "axe-core";
import { chromium, type CDPSession, type Page } from "playwright-core";

import { serve } from "./lines.js";

type PageCommand =
  | { do: "goto"; url: string }
  | { do: "url" | "errors" | "axe" | "add_authenticator" }
  | { do: "click" | "text" | "count"; selector: string }
  | { do: "fill" | "select" | "press" | "attribute"; selector: string; value: string }
  | { do: "check"; selector: string; checked: boolean }
  | { do: "wait_for_text"; text: string }
  | { do: "evaluate"; expression: string }
  | { do: "viewport"; width: number; height: number }
  | { do: "colour_scheme"; scheme: "light" | "dark" }
  | { do: "screenshot"; path: string }
  | { do: "verify_user"; verified: boolean };
type Command = { do: "open"; javascript: boolean } | (PageCommand & { page: number });

interface Tab {
  page: Page;
  errors: string[];
  authenticator?: { session: CDPSession; authenticatorId: string };
}

const browser = await chromium.launch({ executablePath: process.argv[2], args: ["--disable-gpu"] });
const tabs: Tab[] = [];

async function open(javaScriptEnabled: boolean): Promise<number> {
  const context = await browser.newContext({ javaScriptEnabled });
  const page = await context.newPage();
  const errors: string[] = [];
  page.on("pageerror", (error) => errors.push(String(error)));
  page.on("console", (message) => {
    if (message.type() === "error") errors.push(`${message.text()} (${message.location().url})`);
  });
  return tabs.push({ page, errors }) - 1;
}

async function addAuthenticator(tab: Tab): Promise<void> {
  const session = await tab.page.context().newCDPSession(tab.page);
  await session.send("WebAuthn.enable");
  const { authenticatorId } = await session.send("WebAuthn.addVirtualAuthenticator", {
    options: {
      protocol: "ctap2",
      transport: "internal",
      hasResidentKey: true,
      hasUserVerification: true,
      isUserVerified: true,
    },
  });
  tab.authenticator = { session, authenticatorId };
}

async function verifyUser({ authenticator }: Tab, verified: boolean): Promise<void> {
  if (!authenticator) throw new Error("this page has no authenticator");
  const { session, authenticatorId } = authenticator;
  await session.send("WebAuthn.setResponseOverrideBits", { authenticatorId, isBadUV: !verified });
}

async function violations(page: Page): Promise<string[]> {
  // Evaluated rather than added as a script, which a content security policy would block.
  await page.evaluate(axe.source);
  const results = await page.evaluate<axe.AxeResults>("axe.run()");
  return results.violations.flatMap(({ id, help, nodes }) =>
    nodes.map((node) => `${id}: ${help}: ${node.html}`),
  );
}

async function act(tab: Tab, command: PageCommand): Promise<unknown> {
  const { page } = tab;
  switch (command.do) {
    case "goto":
      return (await page.goto(command.url))?.status();
    case "url":
      return page.url();
    case "click":
      return page.locator(command.selector).click().then(() => page.waitForLoadState());
    case "press":
      return page.locator(command.selector).press(command.value).then(() => page.waitForLoadState());
    case "fill":
      return page.locator(command.selector).fill(command.value);
    case "select":
      return void (await page.locator(command.selector).selectOption(command.value));
    case "check":
      return page.locator(command.selector).setChecked(command.checked);
    case "text":
      return page.locator(command.selector).innerText();
    case "attribute":
      return page.locator(command.selector).getAttribute(command.value);
    case "count":
      return page.locator(command.selector).count();
    case "wait_for_text":
      return page.getByText(command.text).filter({ visible: true }).first().waitFor();
    case "evaluate":
      return page.evaluate(command.expression);
    case "viewport":
      return page.setViewportSize({ width: command.width, height: command.height });
    case "colour_scheme":
      return page.emulateMedia({ colorScheme: command.scheme });
    case "screenshot":
      return void (await page.screenshot({ path: command.path, fullPage: true }));
    case "errors":
      return tab.errors.splice(0);
    case "axe":
      return violations(page);
    case "add_authenticator":
      return addAuthenticator(tab);
    case "verify_user":
      return verifyUser(tab, command.verified);
  }
}

async function handle(command: Command): Promise<unknown> {
  if (command.do === "open") return open(command.javascript);
  const tab = tabs[command.page];
  try {
    return await act(tab, command);
  } catch (error) {
    const shown = await tab.page.innerText("body", { timeout: 2000 }).catch(() => "nothing");
    throw new Error(`${error}\n${tab.page.url()} shows:\n${shown}`, { cause: error });
  }
}

await serve(handle, () => browser.close());
