"""Wrap a framework's method, once. The wrapper stays, and does nothing while nothing records."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_wrapped: set[tuple[type, str]] = set()


def wrap_method(owner: type, name: str, make_wrapper: "Callable[[Any], Any]") -> None:
    """A method that `owner` merely inherits is left to the wrapper of its base."""
    original = vars(owner).get(name)
    if original is None or (owner, name) in _wrapped:
        return
    _wrapped.add((owner, name))
    wrapper = make_wrapper(original)
    for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
        if hasattr(original, attribute):
            setattr(wrapper, attribute, getattr(original, attribute))
    wrapper.__wrapped__ = original
    setattr(owner, name, wrapper)
