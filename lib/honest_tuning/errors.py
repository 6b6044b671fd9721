"""The exceptions that users are meant to see."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal, Self

from honest_tuning.i18n import Message, _

current_interface: ContextVar[Literal["python", "command", "page"]] = ContextVar(
    "current_interface", default="python"
)
"""The interface through which the user called the lab, and in whose terms a remedy is given."""


@dataclass(frozen=True)
class Argument:
    """A field of a message that names an argument in the terms of `current_interface`."""

    keyword: str
    """As it is written in Python, such as `test_share` or `independent=True`."""
    option: str | None = None
    """The command's option, if it is not the keyword with dashes."""
    control: Message | None = None
    """The label of the page's control, if there is one."""

    def __str__(self) -> str:
        name = self.keyword.partition("=")[0]
        match current_interface.get():
            case "command":
                return self.option or f"--{name.replace('_', '-')}"
            case "page" if self.control:
                return _("“{name}”", name=self.control)
            case _:
                return self.keyword


_IRREGULAR_ARGUMENTS = {
    "y": Argument("y=…", "--target"),
    "groups": Argument("groups=…", "--group"),
    "scoring": Argument("scoring=…", "--metric"),
    "where": Argument("where=…", "--where COL=V"),
    "label": Argument("y_true=…", "--label"),
    "score": Argument("y_score=…", "--score"),
    "no_score": Argument("y_score=False", "--no-score"),
    "no_predicted": Argument("predicted=False", "--no-predicted"),
    "pool": Argument("pool=True"),
    "independent": Argument("independent=True"),
    "lower_is_better": Argument("lower_is_better=True"),
    "higher_is_better": Argument("lower_is_better=False", "--higher-is-better"),
}
"""By the name in `AmbiguousInputError`, the arguments that are not `name=…` and `--name`."""


class InputError(ValueError):
    """The data or an argument is invalid. The message names the cause and the remedy.

    Parameters
    ----------
    template : str
        The English message with named fields. It is translated when it is converted to a string.
    **values
        The values of the fields.
    """

    def __init__(self, template: str, /, **values: object) -> None:
        super().__init__(template)
        self.values = values

    def __str__(self) -> str:
        return _(self.args[0], **self.values)


class AmbiguousInputError(InputError):
    """The data does not determine an argument, so the caller must pass it.

    Attributes
    ----------
    argument : str
        The name of the argument, such as ``"positive"`` or ``"groups"``.
    options : sequence
        Its candidate values, if they are known.
    alternatives : tuple of str
        Other arguments that also resolve the ambiguity.
    """

    argument: str
    options: Sequence[Any]
    alternatives: tuple[str, ...]

    def ask_for(self, argument: str, options: Sequence[Any] = (), *alternatives: str) -> Self:
        """Set the attributes, add a note that names the Python keywords, and return `self`."""
        self.argument, self.options, self.alternatives = argument, options, alternatives
        self.add_note(f"Pass {' or '.join(remedy.keyword for remedy in self.remedies)} to choose.")
        return self

    @property
    def remedies(self) -> list[Argument]:
        """`argument` and its `alternatives`."""
        names = (self.argument, *self.alternatives)
        return [_IRREGULAR_ARGUMENTS.get(name, Argument(f"{name}=…")) for name in names]


class WorkerCrashedError(RuntimeError):
    """A worker process ended during a fit, usually because the system ran out of memory."""


def get_option[Option](parameter: str, key: str, options: Mapping[str, Option]) -> Option:
    """Return `options[key]`, or raise an `InputError` that names `parameter` and the choices."""
    if key not in options:
        raise InputError(
            "“{key}” is not a choice for {what}. Choose from: {options}.",
            key=key,
            what=Argument(parameter),
            options=", ".join(options),
        )
    return options[key]
