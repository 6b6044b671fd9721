import ast

import pytest

from honest_tuning.export.formatting import MAX_LINE_LENGTH, format_script


def test_used_imports_move_to_the_top_and_override_the_defaults():
    source = '"""Title."""\nx = np.ones(1)\nfrom other import SVC, unused\ndef f():\n    SVC(sys)\n'
    default_imports = "import numpy as np\nimport os\nimport sys\nfrom sklearn.svm import SVC"
    assert format_script(source, default_imports) == (
        '"""Title."""\n\nimport sys\n\nimport numpy as np\nfrom other import SVC\n\n'
        "x = np.ones(1)\n\n\ndef f():\n    SVC(sys)\n"
    )


@pytest.mark.parametrize(
    "source",
    [
        f"x = {list(range(-50, 50))}",
        f"x = f({['a, (b', 'c] # for', 'it\'s "d"', '\\'] * 9}, y=(1,)).g({'z' * 60})",
        f"x = [({'a' * 40}, b) for {'a' * 40}, b in pairs if {'c' * 40}]",
        f"x = 2 * ({'a' * 45} + {'b' * 45})",
        f"# {'word ' * 40}\nx = 1",
    ],
    ids=["numbers", "strings", "comprehension", "parentheses", "comment"],
)
def test_wrapping_preserves_the_syntax_tree(source):
    formatted = format_script(source, "")
    assert max(map(len, formatted.splitlines())) <= MAX_LINE_LENGTH
    assert ast.dump(ast.parse(formatted)) == ast.dump(ast.parse(source))
