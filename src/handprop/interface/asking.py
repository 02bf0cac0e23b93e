"""A user's function asks for more than its usual arguments by naming them as parameters."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Collection, Mapping
from typing import Any

type Offers = Mapping[str, Callable[[], Any]]  # each value is computed only if it is asked for


def call_with_offers(
    function: Callable[..., Any], args: tuple[Any, ...], offers: Offers, usual: Collection[str] = ()
) -> Any:
    """`function(*args)`, with each offer that it names. One with `**kwargs` gets the `usual` too.

    A parameter with a default asks only if it is keyword-only.
    """
    parameters = list(_parameters(function).values())
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    further = positional[len(args) :] + [p for p in parameters if p.kind is p.KEYWORD_ONLY]
    names = set(usual) if any(p.kind is p.VAR_KEYWORD for p in parameters) else set()
    for parameter in further:
        is_required = parameter.default is parameter.empty
        if is_required and parameter.name not in offers:
            raise TypeError(
                f"a function asks for {parameter.name!r}, but only these can be asked for here:"
                f" {', '.join(offers)}"
            )
        if parameter.name in offers and (is_required or parameter.kind is parameter.KEYWORD_ONLY):
            names.add(parameter.name)
    return function(*args, **{name: offers[name]() for name in sorted(names)})


def asks_for(function: Callable[..., Any], name: str) -> bool:
    return name in _parameters(function)


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Its annotations may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
