"""Drives the page through WebDriver, by mouse alone or by keyboard alone."""

import base64
import os
import shutil
import time
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

TIME_ZONE = "Asia/Tokyo"  # not UTC, so that a missing conversion fails a test
TIMEOUT_S = 60
MAX_KEY_PRESSES = 200
MARKUP = "<img src=x onerror=\"document.title='run'\">"
MODES = ["chromium-mouse", "chromium-keyboard", "firefox-mouse", "firefox-keyboard"]

_RECORD_ERRORS = """
for (const type of ["error", "unhandledrejection", "securitypolicyviolation"]) {
  addEventListener(type, (event) => {
    sessionStorage.errors = event.message ?? event.reason?.stack ?? event.blockedURI;
  });
}"""
_FIND_ELEMENT = """
const [selector, name] = arguments;
const root = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document;
return [...root.querySelectorAll(selector)].find((element) =>
  element.checkVisibility() && !element.disabled && element.ariaDisabled !== "true" &&
  (name === null || (element.ariaLabel ?? element.textContent) === name));"""
_GET_NEXT_KEY = """
const [target, active] = [arguments[0], document.activeElement];
if (target === active) return null;
const isAfter = active.compareDocumentPosition(target) & Node.DOCUMENT_POSITION_FOLLOWING;
const usesArrows = target.tabIndex < 0 && ["main .card", ".timeline button"].some(
  (selector) => target.closest(selector) && active.closest(selector));
if (usesArrows) return isAfter ? "ARROW_RIGHT" : "ARROW_LEFT";
return isAfter ? "TAB" : "SHIFT+TAB";"""
_DROP_FILE = """
const [content, name, eventType] = arguments;
const data = new DataTransfer();
data.items.add(new File([Uint8Array.fromBase64(content)], name));
const event = new Event(eventType, { bubbles: true });
document.body.dispatchEvent(Object.assign(event, { dataTransfer: data, clipboardData: data }));"""


def parametrize_modes(*fast_modes, modes=MODES):
    """Run a test in each of `modes`. Those that are not in `fast_modes` are marked slow."""
    parameters = [
        pytest.param(mode, marks=() if mode in fast_modes else pytest.mark.slow) for mode in modes
    ]
    return pytest.mark.parametrize("page", parameters, indirect=True)


def start_chromium(download_directory):
    browser_path, driver_path = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser_path and driver_path):
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = browser_path
    for flag in ("headless", "disable-gpu", "disable-component-update", "disable-quic"):
        options.add_argument(f"--{flag}")
    options.add_argument("--disable-background-networking")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root without it
    options.add_experimental_option(
        "prefs", {"download.default_directory": str(download_directory)}
    )
    service = webdriver.ChromeService(driver_path, env=os.environ | {"TZ": TIME_ZONE})
    return webdriver.Chrome(options, service)


def start_firefox(download_directory):
    driver_path = shutil.which("geckodriver", path=os.environ.get("RESIGHT_FIREFOX_BIN"))
    if not driver_path:
        pytest.skip("needs firefox and geckodriver on the PATH, or in RESIGHT_FIREFOX_BIN")
    options = webdriver.FirefoxOptions()
    # In conda-forge's build, `firefox` is a wrapper script, which geckodriver refuses.
    if browser_path := shutil.which("firefox", path=Path(driver_path).parent / "FirefoxApp"):
        options.binary_location = browser_path
    options.add_argument("--headless")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(download_directory))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    service = webdriver.FirefoxService(driver_path, env=os.environ | {"TZ": TIME_ZONE})
    return webdriver.Firefox(options, service)


class Page:
    def __init__(self, driver, uses_keyboard, download_directory):
        self.driver, self.uses_keyboard = driver, uses_keyboard
        self._download_directory = download_directory

    def run_script(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def open_url(self, client, suffix=""):
        self.driver.get(f"{str(client.base_url).rstrip('/')}/{suffix}")
        self.run_script(_RECORD_ERRORS)

    def reload_page(self):
        self.driver.refresh()
        self.run_script(_RECORD_ERRORS)

    def wait_until(self, condition, description=""):
        deadline = time.monotonic() + TIMEOUT_S
        while not (result := condition()):
            assert time.monotonic() < deadline, f"timeout: {description}\n{self.get_texts('body')}"
            time.sleep(0.05)
        return result

    def wait_for_script(self, expression):
        return self.wait_until(lambda: self.run_script(f"return {expression}"), expression)

    def get_texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText)"
        return self.run_script(script, selector)

    def get_ids(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => +e.dataset.id)"
        return self.run_script(script, selector)

    def wait_for_text(self, selector, text):
        self.wait_until(
            lambda: any(text in actual for actual in self.get_texts(selector)),
            f"{text!r} in {selector}",
        )

    def wait_for_count(self, selector, count):
        self.wait_until(lambda: len(self.get_texts(selector)) == count, f"{count} of {selector}")

    def wait_for_results(self):
        """Return the ids of the hits, once no request for the review is pending."""
        self.wait_for_count("#results[aria-busy=false]", 1)
        return self.get_ids(".hit")

    def find_element(self, selector, name=None):
        """Wait for an enabled, visible element, within the top dialog if one is open."""
        return self.wait_until(
            lambda: self.run_script(_FIND_ELEMENT, selector, name), f"{selector} named {name!r}"
        )

    def create_actions(self):
        return ActionChains(self.driver, duration=0)

    def press_keys(self, *keys, modifier=None):
        actions = self.create_actions()
        if modifier:
            actions.key_down(modifier).send_keys(*keys).key_up(modifier).perform()
        else:
            actions.send_keys(*keys).perform()

    def move_focus_to(self, element):
        """Use only Tab and the arrow keys, so that an unreachable control fails the test."""
        for _ in range(MAX_KEY_PRESSES):
            if not (key := self.run_script(_GET_NEXT_KEY, element)):
                return
            *modifier, name = key.split("+")
            self.press_keys(getattr(Keys, name), modifier=Keys.SHIFT if modifier else None)
        pytest.fail(f"the keyboard does not reach {element.get_attribute('outerHTML')}")

    def move_pointer_to(self, element, x_fraction=0.5, y_fraction=0.5, actions=None):
        script = """arguments[0].scrollIntoView({ block: "center" });
            return arguments[0].getBoundingClientRect().toJSON()"""
        bounds = self.run_script(script, element)
        x, y = (x_fraction - 0.5) * bounds["width"], (y_fraction - 0.5) * bounds["height"]
        return (actions or self.create_actions()).move_to_element_with_offset(element, x, y)

    def activate_element(self, selector, name=None):
        element = self.find_element(selector, name)
        if self.uses_keyboard:
            self.move_focus_to(element)
            self.press_keys(Keys.SPACE if element.tag_name == "input" else Keys.ENTER)
        else:
            self.run_script('arguments[0].scrollIntoView({ block: "center" })', element)
            # A button ignores the second click of a double-click, so move away before each click.
            actions = self.create_actions()
            actions.w3c_actions.pointer_action.move_to_location(0, 0)
            actions.click(element).perform()

    def activate_button(self, name, scope=""):
        self.activate_element(f"{scope} :is(button, a)", name)

    def select_person(self, index, count):
        """Select the detection at `index`, counted from the left, of `count` in the stage."""
        button = self.find_element(".stage button", f"Person {index + 1} of {count}")
        if self.uses_keyboard:
            self.move_focus_to(button)
            self.press_keys(Keys.ENTER)
        else:
            self.move_pointer_to(button).click().perform()

    def fill_field(self, selector, text):
        field = self.find_element(selector)
        if self.uses_keyboard:
            self.move_focus_to(field)
        if field.get_attribute("type") == "date":
            # Start at the first segment. The drivers disagree on what send_keys does with a date.
            self.run_script("arguments[0].blur(); arguments[0].focus()", field)
            self.press_keys(text)
        else:
            field.send_keys(Keys.CONTROL, "a")
            field.send_keys(text)

    def select_option(self, selector, label):
        field = self.find_element(selector)
        self.wait_until(lambda: label in field.get_property("textContent"), label)
        if self.uses_keyboard:
            self.move_focus_to(field)
            self.press_keys(label)
        else:
            Select(field).select_by_visible_text(label)

    def choose_files(self, *paths):
        """WebDriver cannot operate the system's file chooser, so set the input directly."""
        self.find_element(".dropzone")
        inputs = self.driver.find_elements("css selector", "input[type=file]")
        inputs[-1].send_keys("\n".join(map(str, paths)))

    def drop_file(self, content, name, event_type="drop"):
        self.run_script(_DROP_FILE, base64.b64encode(content).decode(), name, event_type)

    def download_file(self, button_name, suffix):
        """Activate a button, and return the text of the file that it downloads."""
        self.activate_button(button_name)
        directory = self._download_directory
        (path,) = self.wait_until(
            lambda: [path for path in directory.glob(f"*{suffix}") if path.stat().st_size]
        )
        text = path.read_text("utf-8-sig")
        path.unlink()
        return text
