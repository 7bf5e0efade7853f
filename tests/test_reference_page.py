"""docs/api.md is written from the signatures and docstrings. Run this file to write it again."""

import inspect
import re
from pathlib import Path

import qkern

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "api.md"
SECTIONS = {
    "Studies": ["comparison", "rehearsal", "search"],
    "Estimators": ["models"],
    "Tables": ["tables"],
    "Kernels": ["kernels"],
    "Feature maps": ["feature_maps"],
    "Circuits": ["circuits"],
    "Backends": ["backends"],
    "Files": ["persistence"],
    "Settings": ["_utils"],
}
INTRODUCTION = """# API reference

Every name comes from `import qkern`. Estimators, kernels, maps and backends have scikit-learn's
`get_params` and `set_params`, and `but(**changes)` gives a changed copy. The methods that a new
model, kernel or backend writes are under [adding things](architecture.md#adding-things)."""
# The methods that users call. A section names once those that all its classes have.
METHODS = {
    "Estimators": "fit partial_fit predict predict_proba decision_function decision_std plan "
    "circuits pauli_weights pauli_features pauli_labels",
    "Kernels": "fit transform get_feature_names_out diag dot blocks to_file plan plan_fit job "
    "standard robust ranked angles",
    "Tables": "fit predict predict_proba decision_function decision_std score plan transform "
    "describe get_feature_names_out",
    "Feature maps": "parameter_values to_qiskit",
    "Circuits": "then inverse repeat with_angles to_qasm to_qiskit",
    "Backends": "from_backend typical longest_chain",
}
FIRST = ("QuantumSVC", "QuantumSVR", "QuantumRidge", "QuantumRidgeClassifier")
# Described once above the estimators, and left out of each one's own list.
SHARED = {
    "scoring": "what tuning maximises: a scorer of scikit-learn's, or its name. None is "
    "[the model's own criterion](estimators.md#how-a-model-tunes-itself).",
    "random_state": "seeds the folds and samples. None is a fixed seed.",
    "class_weight": 'a classifier\'s "balanced", or a weight for each label.',
    "robust_target": "whether a regressor treats [far and skewed targets]"
    '(estimators.md#far-and-skewed-targets). "auto" does so unless it is given both a kernel and '
    "a penalty, or a feature map.",
}
BASES = {"Estimators": qkern.QuantumSVR, "Kernels": qkern.Kernel}


def call(name, function):
    parameters = inspect.signature(function).parameters.values()
    shown = [p for p in parameters if p.name not in ("self", "cls") and p.name[0] != "_"]
    bare = [p.replace(annotation=p.empty) for p in shown]
    return f"{name}{inspect.Signature(bare)}"


def text(thing):
    """A docstring in Markdown: the entries under a heading become a list."""
    doc = re.sub(r"(?m)^(\w+)\n-+$", r"\1:\n", inspect.getdoc(thing))
    doc = re.sub(r"(?m)^(\w+(?:, \w+)*) : ", r"- `\1`: ", doc)
    return doc.replace("<", r"\<")


def methods(kind, title):
    members = dict(inspect.getmembers(kind, inspect.isroutine))
    return [f"`{call(name, members[name])}`" for name in METHODS[title].split() if name in members]


def entry(name, thing):
    return [f"### {name}", f"`{call(name, thing)}`", text(thing)]


def section(title, things):
    parts = [f"## {title}"]
    common = methods(BASES[title], title) if title in BASES else []
    if common:
        parts.append(f"All {title.lower()} have {', '.join(common)}.")
    shared = SHARED if title == "Estimators" else {}
    if shared:
        parts += ["They share:", "\n".join(f"- `{key}`: {use}" for key, use in shared.items())]
    described = {}
    for name, thing in things.items():
        parts += entry(name, thing)
        for key in shared:
            parts[-1] = re.sub(rf"\n- `{key}`: .*(\n    .*)*", "", parts[-1])
        if (first := described.setdefault(text(thing), name)) != name:
            parts[-1] = f"See [`{first}`](#{first.lower()})."
        listed = methods(thing, title) if inspect.isclass(thing) else []
        if own := [method for method in listed if method not in common]:
            parts.append(f"Methods: {', '.join(own)}.")
    return parts


def page():
    public = {name: getattr(qkern, name) for name in (*FIRST, *qkern.__all__)}
    modules = {n: public.pop(n) for n in list(public) if inspect.ismodule(public[n])}
    errors = {n: public.pop(n) for n in list(public) if n.endswith(("Error", "Warning"))}
    parts = [INTRODUCTION]
    for title, folders in SECTIONS.items():
        names = [n for n, thing in public.items() if thing.__module__.split(".")[1] in folders]
        parts += section(title, {name: public.pop(name) for name in names})
    assert not public, "each public name needs a section"
    for name, module in modules.items():
        parts.append(f"## qkern.{name}")
        for member, function in inspect.getmembers(module, inspect.isfunction):
            if not member.startswith("_") and function.__module__.startswith(module.__name__):
                parts += entry(member, function)
    summaries = (f"- `{name}`: {text(error).splitlines()[0]}" for name, error in errors.items())
    return "\n\n".join([*parts, "## Errors and warnings", "\n".join(summaries)]) + "\n"


def test_the_reference_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == page(), "run: python tests/test_reference_page.py"


def test_each_listed_method_exists():
    for name in " ".join(METHODS.values()).split():
        assert f"`{name}(" in PAGE.read_text(encoding="utf-8"), name


def test_every_link_between_pages_has_its_target():
    for source in [ROOT / "README.md", *PAGE.parent.glob("*.md")]:
        prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", source.read_text(encoding="utf-8"))
        for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = source.parent / link if link else source
            assert target.exists(), f"{source.name} links to {link}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, f"{source.name} links to {link}#{anchor}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
