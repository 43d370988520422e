"""The files and streams of the `infini` command."""

import errno
import io
import json
import os
import re
import resource
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from infini.cli import array_files, commands, main
from onnx import helper

X = np.random.default_rng(0).standard_normal((2, 300), np.float32)
# Each way to write a file: the arguments before its name, its suffix, and a check of its content.
WRITERS = {
    "run": (["-o"], ".npz", lambda data: np.array_equal(np.load(io.BytesIO(data))["y"], -X)),
    "profile": (["--trace"], ".json", lambda data: json.loads(data)["traceEvents"]),
}


def save_model(nodes, inputs, outputs):
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info(name, 1, ["n", 300]) for name in inputs],
        [onnx.ValueInfoProto(name=name) for name in outputs],
    )
    opsets = [helper.make_opsetid("", 20)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), "m.onnx")


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model([helper.make_node("Neg", ["x"], ["y"])], ["x"], ["y"])
    np.save("x.npy", X)


class Writer:
    def __init__(self, command):
        option, self.suffix, self.is_right = WRITERS[command]
        self.arguments = [command, "m.onnx", "-i", "x.npy", *option]
        self.path = Path("out" + self.suffix)

    def __call__(self, path=None):
        return main([*self.arguments, str(path or self.path)])

    def has_written(self, path=None):
        return self.is_right(Path(path or self.path).read_bytes())


@pytest.fixture(params=WRITERS)
def write(request):
    return Writer(request.param)


def process(*arguments, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, "-m", "infini", *map(str, arguments)]
    return subprocess.run(command, timeout=120, check=False, **(streams | options))


def test_a_new_file_follows_the_umask_and_may_have_a_long_name(write):
    path = Path("a" * 250 + write.suffix)
    umask = os.umask(0o027)
    try:
        assert write(path) == 0
    finally:
        os.umask(umask)
    assert write.has_written(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@pytest.mark.parametrize("old_size", [3, 100_000])
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_old_file_keeps_its_mode_owner_and_links(write, link, old_size):
    real = Path("real")
    real.write_bytes(b"x" * old_size)
    real.chmod(0o604)
    if os.geteuid() == 0:
        os.chown(real, 12, 34)
    link(real, write.path)
    before = real.stat()
    assert write() == 0
    assert write.has_written(real)
    assert write.path.samefile(real)
    after = real.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (0o100604, before.st_uid, before.st_gid)


def test_a_dangling_link_gets_its_file(write):
    write.path.symlink_to("real")
    assert write() == 0
    assert write.has_written("real")


def test_a_file_that_cannot_be_renamed_over_is_written_in_place(write, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EBUSY, "as for a file that is mounted into a container")

    write.path.write_text("old")
    monkeypatch.setattr(os, "replace", refuse)
    assert write() == 0
    assert write.has_written()
    assert set(os.listdir()) == {"m.onnx", "x.npy", write.path.name}


@pytest.mark.parametrize("has_hard_link", [False, True])
def test_a_write_that_fills_the_disk_keeps_the_old_file(write, has_hard_link):
    write.path.write_text("old")
    if has_hard_link:
        os.link(write.path, "other")
    before = set(os.listdir())
    result = process(
        *write.arguments,
        write.path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    message = f'infini: cannot write "{write.path}": {os.strerror(errno.EFBIG)}\n'
    assert (result.returncode, result.stderr.decode()) == (1, message)
    assert (write.path.read_text(), set(os.listdir())) == ("old", before)


def test_ctrl_c_during_a_write_keeps_the_old_file(write, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    write.path.write_text("old")
    before = set(os.listdir())
    monkeypatch.setattr(os, "fsync", interrupt)
    assert write() == 130
    assert (write.path.read_text(), set(os.listdir())) == ("old", before)


def test_a_named_pipe_is_written_and_stays(write):
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert write("pipe") == 0
        assert write.is_right(reader.read())
    assert Path("pipe").is_fifo()


def test_the_standard_output_gets_only_the_file(write):
    result = process(*write.arguments, "/dev/stdout")
    assert write.is_right(result.stdout)
    assert b"saved /dev/stdout" in result.stderr

    Path("log").write_bytes(b"earlier")
    with open("log", "ab") as log:
        assert process(*write.arguments, "/dev/stdout", stdout=log).returncode == 0
    assert Path("log").read_bytes().startswith(b"earlier")
    assert write.is_right(Path("log").read_bytes().removeprefix(b"earlier"))


def test_arrays_are_not_written_to_a_terminal(capsys):
    with_user, with_program = os.openpty()
    assert Writer("run")(os.ttyname(with_program)) == 1
    assert "is a terminal" in capsys.readouterr().err
    os.close(with_user)
    os.close(with_program)


def test_a_reader_that_has_left_does_not_cost_the_file(write):
    reader, writer = os.pipe()
    os.close(reader)
    unbuffered = os.environ | {"PYTHONUNBUFFERED": "1"}
    result = process(*write.arguments, write.path, stdout=writer, env=unbuffered)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")
    assert write.has_written()


def test_closed_streams_do_not_cost_the_file(write):
    result = process(*write.arguments, write.path, preexec_fn=lambda: os.closerange(0, 3))
    assert result.returncode == 0
    assert write.has_written()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@pytest.mark.parametrize("arguments", [["inspect", "m.onnx"], ["--help"]])
def test_a_full_standard_output_is_one_message(arguments):
    with open("/dev/full", "wb") as full:
        result = process(*arguments, stdout=full, env=os.environ | {"PYTHONUNBUFFERED": ""})
    (message,) = result.stderr.decode().splitlines()
    assert (result.returncode, os.strerror(errno.ENOSPC) in message) == (1, True)


def test_an_unforeseen_failure_is_one_message(monkeypatch, capsys):
    monkeypatch.setattr(commands, "load", lambda _: {}["key"])
    assert main(["inspect", "m.onnx"]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert message.startswith("infini: KeyError: 'key'")


def test_every_output_is_saved_under_a_name_of_its_own():
    names = ["s.0", "s.0_", "y.npy", "y", "s.1.npy", "a\0b", "a\0c", "n" * 70000, "n" * 70001]
    nodes = [helper.make_node("SplitToSequence", ["x"], ["s"])]
    for source, name in zip(["x", *names], names, strict=False):
        nodes.append(helper.make_node("Add", [source, "x"], [name]))
    save_model(nodes, ["x"], ["s", *names])
    assert main(["run", "m.onnx", "-i", "x.npy", "-o", "o.npz"]) == 0
    expected = [X[:1], X[1:], *(X * factor for factor in range(2, 2 + len(names)))]
    with np.load("o.npz") as saved:
        assert saved.files[:6] == ["s.0__", "s.1", "s.0", "s.0_", "y.npy_", "y"]
        for name, array in zip(saved.files, expected, strict=True):
            np.testing.assert_allclose(saved[name], array, rtol=1e-5)


def as_bytes(save, *arrays, **named):
    content = io.BytesIO()
    save(content, *arrays, **named)
    return content.getvalue()


def zipped(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


NPY, NPZ = as_bytes(np.save, X), as_bytes(np.savez_compressed, x=X)
BAD_FILES = {
    "is empty": b"",
    "convert text": "\ufeffa;b\r\n1,5;2\r\n".encode("utf-16-le"),
    "a PyTorch file": zipped("x/data.pkl", b""),
    '"notes.txt", which is no array': zipped("notes.txt", b""),
    "more data follows": NPY + NPY,
    "not a zip file": NPZ[:-40],
    "read all data": NPY[:-4],
    "Object arrays": as_bytes(np.save, np.array([None])),
    "write it with numpy.save": NPY.replace(b"}", b"("),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_input_file_is_one_message_with_its_cause(cause, capsys):
    Path("bad").write_bytes(BAD_FILES[cause])
    assert main(["run", "m.onnx", "-i", "bad"]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert message.startswith('infini: cannot read "bad": ')
    assert cause in message


@pytest.mark.parametrize("content", [NPY, NPZ], ids=["npy", "npz"])
def test_an_input_may_be_a_pipe(content):
    result = process("run", "m.onnx", "-i", "/dev/stdin", "-o", "/dev/stdout", input=content)
    assert Writer("run").is_right(result.stdout)


@pytest.mark.parametrize("argument", ["a=b=x.npy", "a=b=lr=1.npy", "lr=1.npy", "a=b=~/x.npy"])
def test_names_and_paths_may_hold_an_equals_sign(argument, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    save_model([helper.make_node("Neg", ["a=b"], ["y"])], ["a=b"], ["y"])
    np.save("lr=1.npy", X)
    assert main(["run", "m.onnx", "-i", argument, "-o", "o.npz"]) == 0
    np.testing.assert_array_equal(array_files.read("o.npz")["y"], -X)


HOSTILE = "\x1b[2J\x07\r\x9b\u202e\nforged"


@pytest.mark.parametrize(
    "arguments",
    [
        ["inspect", "--steps"],
        ["run", "--explain"],
        ["run", "--shape", "1,2"],
        ["run", "--shape", "absent=2"],
        ["run", "-i", HOSTILE],
        ["profile"],
        ["verify"],
        ["verify", "--tolerance", "-1"],
        ["verify", "--vs", "onnxruntime", "--tolerance", "-1"],
    ],
)
def test_names_stay_text_in_the_terminal(arguments, capfd):
    x, y = "x" + HOSTILE, "y" + HOSTILE
    save_model([helper.make_node("Neg", [x], [y], "n" + HOSTILE)], [x], [y])
    main([arguments[0], "m.onnx", *arguments[1:]])
    printed = "".join(capfd.readouterr())
    assert all(line.isprintable() for line in printed.split("\n"))
    assert not re.search("^forged", printed, re.MULTILINE)
    assert r"\x1b[2J\x07\r\x9b\u202e" in printed


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize("name", ["m.onnx", "weights"])
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_no_file_of_the_model_is_overwritten(capsys, command, name, link):
    save_model([helper.make_node("Add", ["x", "w"], ["y"])], ["x"], ["y"])
    proto = onnx.load("m.onnx")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(X[0], "w"))
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="weights")
    writer, content = Writer(command), Path(name).read_bytes()
    link(name, "out" + writer.suffix)

    assert main([*writer.arguments, "out" + writer.suffix]) == 1
    assert "also an input" in capsys.readouterr().err
    assert Path(name).read_bytes() == content
