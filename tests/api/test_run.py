"""The command `sipblas run`."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import termios
import textwrap
from contextlib import suppress

import pytest

from tests.support import EMULATED

pytestmark = pytest.mark.skipif(bool(EMULATED), reason="starts this interpreter directly")

WORDS = ["--", "--quiet", "-m", "-h", "a b", "$HOME; `id`", "*", "", "é"]
SHOW = (
    "import json, sys\ndef main():\n    print(json.dumps([sys.argv[1:], __name__, sys.path[0]]))\n"
)
NOTHING = "sipblas: nothing ran here, as this process called nothing that sipblas takes\n"
MODEL = """
    import pickle, torch
    from boltz.model.layers.pairformer import PairformerNoSeqModule

    model, z = PairformerNoSeqModule(8, 2).eval(), torch.randn(1, 5, 5, 8)
    with torch.no_grad():
        model(z, torch.ones(1, 5, 5))
        model.layers[0].transition_z.double()(z.double())
    assert b"sipblas" not in pickle.dumps(model)
    compiled = torch.compile(torch.nn.Sequential(torch.nn.ReLU()), backend="eager", fullgraph=True)
    assert torch.equal(compiled(z), z.relu())
"""


@pytest.fixture
def run(tmp_path):
    def run(code, *words, **options):
        (tmp_path / "program.py").write_text(textwrap.dedent(code))
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [sys.executable, "-m", "sipblas", "run", *(words or ["program.py"])]
        return subprocess.run(command, cwd=tmp_path, text=True, timeout=240, **options)

    return run


@pytest.mark.parametrize("how", [["program.py"], ["-m", "program"], ["--quiet", "./program.py"]])
def test_arguments_reach_the_program_untouched(run, tmp_path, how):
    done = run(f"{SHOW}main()", *how, *WORDS)
    assert json.loads(done.stdout) == [WORDS, "__main__", str(tmp_path)]
    assert done.stderr == NOTHING * ("--quiet" not in how)


def test_a_console_script(run, tmp_path, monkeypatch):
    script = tmp_path / "bin" / "tool"
    script.parent.mkdir()
    script.write_text(f"#!{sys.executable}\n{SHOW}main()\nsys.exit(sys.argv[0] == __file__ and 3)")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(script.parent), os.pathsep)
    done = run("", "tool", *WORDS)
    assert (json.loads(done.stdout), done.returncode) == (
        [WORDS, "__main__", str(script.parent)],
        3,
    )


@pytest.mark.parametrize("how", [["program.py"], ["-m", "program"]])
def test_it_is_the_main_module_to_the_end(run, tmp_path, how):
    code = """
        import atexit, pickle, sys
        class Own: pass
        print(sys.argv, __file__, __package__, __spec__ and __spec__.name, __builtins__)
        atexit.register(lambda: print(pickle.dumps(Own())))
    """
    ours = run(code, *how).stdout
    assert ours == subprocess.check_output([sys.executable, *how], cwd=tmp_path, text=True)
    assert ours.count("\n") == 2


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("raise SystemExit(7)", 7),
        ("raise LookupError", 1),
        ("raise KeyboardInterrupt", -signal.SIGINT),
        ("import os\nif os.fork(): os.wait()", 0),
    ],
)
def test_the_exit_status_is_the_programs_and_the_summary_comes_once(run, code, status):
    done = run(code)
    assert (done.returncode, done.stderr.count(NOTHING)) == (status, 1)


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["absent"], "neither a command"),
        (["-m"], "PROGRAM"),
        (["-m", "absent"], "no module"),
        ([sys.executable, "program.py"], "not written in Python"),
    ],
)
def test_a_missing_program(run, words, text):
    done = run("", *words)
    assert done.returncode == 2
    assert text in done.stderr


def test_no_framework_is_imported_for_it(run):
    done = run("import sys\nprint({'torch', 'jax', 'haiku'} & set(sys.modules))")
    assert done.stdout == "set()\n"


def test_a_pytorch_model_is_found_and_shows_progress_on_a_terminal(run):
    pytest.importorskip("boltz.model.layers.pairformer")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    done, text = run(MODEL, stderr=theirs), b""
    os.close(theirs)
    with open(ours, "rb", 0) as terminal, suppress(OSError):
        while chunk := terminal.read(4096):
            text += chunk
    assert done.returncode == 0, text
    assert b"Warning" not in text
    progress, first, second, _ = text.decode(), *text.decode().split("\r\n")[-3:]
    assert "PairformerNoSeqModule, call 1" in progress
    assert "sipblas: PairformerNoSeqModule ran here for" in first
    assert (
        second == "sipblas: Transition runs its own code, not sipblas: norm.weight is torch.float64"
    )


def test_operators_of_pytorch_and_scipy_run_here_if_they_are_large(run):
    if pytest.importorskip("torch").__version__ < "2.9":
        pytest.skip("needs PyTorch 2.9")
    done = run("""
        import numpy as np, scipy.fft, torch
        for count in (2, 9000):
            a = torch.eye(4, dtype=torch.complex64).repeat(count, 1, 1) * 2j
            assert torch.equal(torch.linalg.inv(a), -a / 4)
            assert (scipy.fft.fft(np.ones((count, 8), "F"))[:, 0] == 8).all()
        assert scipy.fft.dct(np.ones(2**16))[0] == 2**17
    """)
    assert sorted(re.sub(r"for \S+ s, ", "", done.stderr).splitlines()) == [
        "sipblas: SciPy's fft ran here in 1 call",
        "sipblas: torch's linalg_inv_ex ran here in 1 call",
    ]


def test_a_haiku_model_is_found(run):
    pytest.importorskip("alphafold.model.modules")
    done = run("""
        import haiku as hk, jax, numpy as np
        from alphafold.model import config, modules
        model = config.model_config("model_1").model
        entry = model.embeddings_and_evoformer.evoformer.msa_transition
        block = hk.transform(lambda *a: modules.Transition(entry, model.global_config)(*a))
        inputs = np.ones((3, 4, 8), "f"), np.ones((3, 4), "f")
        params = block.init(jax.random.PRNGKey(0), *inputs)
        jax.jit(hk.without_apply_rng(block).apply)(params, *inputs).block_until_ready()
    """)
    assert re.search(r"sipblas: Transition ran here for \S+ s, in 1 call\n$", done.stderr)
