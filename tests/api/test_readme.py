"""The README's commands and example, as written."""

import re
import shlex
import shutil
import subprocess
import sys

import torch

from edgetrack_export.families import FAMILIES
from support import RELEASED, ROOT, SHARED, edgetrack, succeeded

README = (ROOT / "README.md").read_text()


def test_the_commands_and_the_example_run(clip, tmp_path):
    shutil.copy(clip, tmp_path / "clip.mp4")
    if (released := SHARED / "checkpoints" / RELEASED["nanotrack-v3"]).exists():
        shutil.copy(released, tmp_path)
    else:
        torch.manual_seed(0)
        torch.save(FAMILIES["nanotrack-v3"].build().state_dict(), tmp_path / released.name)
    for command in re.findall(r"^edgetrack (.*)", "".join(re.findall(r"```sh(.*?)```", README, re.S)), re.M):
        if "--camera" not in command:
            succeeded(edgetrack(*shlex.split(command, comments=True), cwd=tmp_path))
    assert len(list(tmp_path.glob("runs/*/report.html"))) == 2

    (example,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    assert len(subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path).splitlines()) == 59


def test_every_link_in_the_docs_leads_to_a_file():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [
        page.parent / link for page in pages for link in re.findall(r"]\((?!http)([^)#]+)", page.read_text())
    ]
    assert len(links) > 30 and [link for link in links if not link.exists()] == []
