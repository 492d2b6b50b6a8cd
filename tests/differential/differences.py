"""The differences from openadapt-flow that flowstep retains. docs/limits.md describes each."""

from cases import Case
from runtimes import Result


def get_step_index(result: Result) -> float:
    """Returns the index of the step at which `result` halted, or infinity for a success."""
    return int(result.halting_step.split("-")[0]) if result.halting_step else float("inf")


def find_known_difference(case: Case, expected: Result, actual: Result) -> str | None:
    """Returns the kind of difference between OpenAdapt's `expected` result and flowstep's `actual` one, if it is known."""

    def has_feature(*prefixes: str) -> bool:
        return any(feature.startswith(prefixes) for feature in case.features)

    is_further = get_step_index(actual) > get_step_index(expected) or len(actual.records) > len(expected.records)
    is_same_step = actual.halting_step == expected.halting_step
    conditions = {
        "text for the wrong field is withheld": (
            has_feature("control:focus-stolen") and "took the focus" in actual.reason and not actual.events
        ),
        "a debounced autocomplete is awaited": (
            has_feature("control:autocomplete-debounced") and is_same_step and "Bea" in "".join(actual.records)
        ),
        "an option is committed at once": (
            has_feature("control:select")
            and is_same_step
            and actual.records == expected.records
            and not expected.events
        ),
        "a slow navigation is awaited": (
            has_feature("submission:redirect-slow")
            and "uncertain" in expected.reason
            and actual.records == expected.records
        ),
        "a target may change its markup before the click": (
            has_feature("obstacle:class-on-hover", "obstacle:enabled-late")
            and "changed" in expected.reason
            and is_further
        ),
        "a target in a scaled frame is reached": (
            has_feature("container:frame-scaled", "container:frame-nested")
            and "unactionable" in expected.reason
            and is_further
        ),
        "a target in shadow DOM is found by its locator": has_feature("container:shadow") and is_further,
    }
    return next((kind for kind, is_true in conditions.items() if is_true), None)
