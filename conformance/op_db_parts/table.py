"""The generated part of docs/compatibility.md, which is also the list of entries that must keep passing."""

from __future__ import annotations

import re
import textwrap
from collections import defaultdict
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "compatibility.md"
START, END = "<!-- generated: start -->\n", "<!-- generated: end -->\n"
HEADINGS = {
    "pass": "Pass",
    "rounding": "Differ in bfloat16 rounding only",
    "deliberate": "Differ on purpose",
    "failure": "Fail",
    "gap": "Gaps",
}
NAMESPACES = ("nn.functional", "linalg", "fft", "special", "signal.windows", "masked")


def namespace_of(name: str) -> str:
    return next((space for space in NAMESPACES if name.startswith(f"{space}.")), "torch")


def _section(heading: str) -> str:
    found = re.search(rf"^#+ {heading}\n(.*?)(?=^#|^<!--|\Z)", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    return found[1] if found else ""


def listed_as_passing() -> set[str]:
    names = set()
    for space, listed in re.findall(
        r"^- \*\*([\w.]+)\*\*: `(.*?)`", _section("Pass"), re.MULTILINE | re.DOTALL
    ):
        names |= {name if space == "torch" else f"{space}.{name}" for name in listed.split()}
    return names


def listed_as_deliberate() -> set[str]:
    """The entries in the last column of the table of deliberate differences."""
    rows = [line for line in _section("Deliberate differences").splitlines() if line.count(" | ") >= 2]
    return {name for row in rows for name in re.findall(r"`([\w.\-]+)`", row.rsplit(" | ", 1)[1])}


def _names(names: list[str]) -> list[str]:
    groups = defaultdict(list)
    for name in sorted(names):
        space = namespace_of(name)
        groups[space].append(name if space == "torch" else name[len(space) + 1 :])
    wrap = textwrap.TextWrapper(118, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)
    return [wrap.fill(f"- **{space}**: `{' '.join(listed)}`") for space, listed in groups.items()]


def write(version: str, verdicts: dict[str, str], reasons: dict[str, str], samples: int) -> None:
    """Rewrites the page from each entry's verdict, which is a key of HEADINGS."""
    lines = [
        f"PyTorch {version} has {len(verdicts)} entries. Those that pass have {samples:,} samples.\n",
        f"| Namespace | {' | '.join(HEADINGS.values())} |",
        "|---|" + "--:|" * len(HEADINGS),
    ]
    for space in ("torch", *NAMESPACES, "All"):
        found = [verdict for name, verdict in verdicts.items() if space in ("All", namespace_of(name))]
        lines.append(f"| {space} | {' | '.join(str(found.count(verdict)) for verdict in HEADINGS)} |")
    for verdict, heading in HEADINGS.items():
        names = [name for name in verdicts if verdicts[name] == verdict]
        lines += [f"\n### {heading}\n"] * bool(names)
        if verdict == "failure" and names:
            lines += ["| Entry | First difference |", "|---|---|"]
            lines += [
                f"| `{name}` | `{re.sub(r'[`|]', '', reasons[name])[:110]}` |" for name in sorted(names)
            ]
        else:
            lines += _names(names)
    before, _, rest = PAGE.read_text().partition(START)
    PAGE.write_text(before + START + "\n".join(lines) + "\n" + END + rest.partition(END)[2])
