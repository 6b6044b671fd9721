"""A driver for the whole app, based on Streamlit's AppTest."""

import re
import time
from pathlib import Path
from typing import Self

from streamlit.components.v2.component_manager import BidiComponentManager
from streamlit.testing.v1 import AppTest

from tests.support.scripts import capture_script_output

ROOT = Path(__file__).parents[2]
_NUMBER_PATTERN = re.compile(r"[-+]?\d+\.\d+%?|\d+ of \d+")


class AppDriver:
    """One session of the app, opened at `page` with the query parameters `query`."""

    def __init__(self, page, **query):
        # AppTest renders nothing for an `st.App` file, so this script calls `main` directly.
        self.app = AppTest.from_string("from streamlit_app import main\nmain()", default_timeout=60)
        # The app has no components. This skips a scan of all installed packages per session.
        self.app._bidi_component_manager = BidiComponentManager()
        self.app.query_params.update({key: str(value) for key, value in query.items()})
        self.switch_page(page)

    def switch_page(self, page) -> Self:
        self.app.switch_page(str(ROOT / "pages" / f"{page}.py"))
        return self.run_until_idle()

    def run_until_idle(self) -> Self:
        """Rerun until no progress bar is shown, as the browser does."""
        deadline, delay = time.monotonic() + 300, 0.1
        while self.app.run().get("progress") and not self.app.exception:
            assert time.monotonic() < deadline
            time.sleep(delay := min(2 * delay, 2))  # Back off: reruns compete with the workers.
        assert not self.app.exception, "see the captured log"
        return self

    def get_control(self, key):
        """Return the widget that is bound to the query parameter `key`."""
        element_types = [
            "slider",
            "select_slider",
            "toggle",
            "button_group",
            "radio",
            "multiselect",
            "selectbox",
        ]
        widgets = [
            widget for element_type in element_types for widget in self.app.get(element_type)
        ]
        return next(widget for widget in widgets if (widget.key or "").split(" ")[0] == key)

    def set_control(self, key, value) -> Self:
        self.get_control(key).set_value(value)
        return self.run_until_idle()

    def click_button(self, label) -> Self:
        next(button for button in self.app.button if button.label == label).click()
        return self.run_until_idle()

    def upload_file(self, content, name="table.csv") -> Self:
        self.app.file_uploader[0].upload(name, content)
        return self.run_until_idle()

    def expand_section(self, section) -> Self:
        """Open the expander `section`: "method", "script" or "csv"."""
        self.app.session_state[f"expander-{section}"] = True
        return self.run_until_idle()

    @property
    def query(self):
        values = dict(self.app.query_params)
        return {
            key: value[0] if isinstance(value, list) else value for key, value in values.items()
        }

    @property
    def metrics(self):
        """The values of the `st.metric` elements, by label."""
        return {
            re.sub(r":\w+\[\*\*(.*)\*\*\]", r"\1", metric.label): metric.value
            for metric in self.app.metric
        }

    @property
    def text(self):
        """All text and metrics, without Markdown escapes and bold markers."""
        element_types = [
            "title",
            "header",
            "markdown",
            "caption",
            "info",
            "warning",
            "success",
            "error",
            "text",
            "metric",
        ]
        texts = [
            element.value
            for element_type in element_types
            for element in self.app.get(element_type)
        ]
        texts += [metric.proto.delta_description for metric in self.app.metric]
        return re.sub(r"\\(.)|\*\*|\N{WORD JOINER}", r"\1", "\n".join(texts))

    def run_script(self, directory):
        script = Path(directory) / "script.py"
        script.write_text(self.expand_section("script").app.code[-1].value, encoding="utf-8")
        return capture_script_output(script)

    def assert_script_matches_page(self, directory, min_count):
        """Assert that the script prints at least `min_count` numbers, all shown on the page.

        A line "label: value" must equal the metric with that label. The numbers of any other line
        must appear in the same order on one line of the page.
        """
        output = re.sub(r"\{.*\}", "", self.run_script(directory))
        assert len(_NUMBER_PATTERN.findall(output)) >= min_count, output
        metrics, text = self.metrics, self.text.replace("−", "-")
        matched_label_count = 0
        for line in output.splitlines():
            name, _colon, value = line.partition(": ")
            if name in metrics:
                matched_label_count += 1
                assert value == metrics[name].replace("−", "-"), output
                continue
            # A label may also head a table row, as on the remedies page.
            rows = [row for row in text.splitlines() if row.startswith(f"| {name} |")]
            matched_label_count += len(rows)
            number_iterators = (
                iter(_NUMBER_PATTERN.findall(row)) for row in rows or text.splitlines()
            )
            assert any(
                all(number in numbers for number in _NUMBER_PATTERN.findall(line))
                for numbers in number_iterators
            ), line
        assert matched_label_count >= 2, output
