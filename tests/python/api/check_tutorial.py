"""Runs the tutorial as a reader would, with PyTorch and the model hub: `make tutorial-check`."""

import re
import subprocess
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs/tutorial.md"


def test_the_tutorial(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    installation, *blocks = re.findall(r"```(python|sh)\n(.*?)```", PAGE.read_text(), re.S)
    assert installation[1].startswith("pip install")
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        else:
            subprocess.run(["sh", "-e", "-c", code], check=True)
    printed = capfd.readouterr().out
    with capfd.disabled():
        print(printed)
    guesses = re.findall(r"^\d+% (.*)", printed, re.M)
    assert len(guesses) == 6
    assert all(guess.endswith(" cat") for guess in guesses[::3])
    for text in ("agree with ONNX Runtime", "x the speed of onnxruntime", "GFLOP/s"):
        assert text in printed
