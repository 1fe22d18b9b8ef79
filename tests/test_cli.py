"""The command's manners."""

import subprocess
import sys

import pytest

import rgbdet
from rgbdet.cli.commands import COMMANDS


def test_help_imports_nothing_heavy():
    script = (
        "import sys, contextlib\nfrom rgbdet.cli.main import main\n"
        "with contextlib.suppress(SystemExit): main(['train', '--help'])\n"
        "sys.exit(bool({'torch', 'numpy', 'cv2'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, "split-hha" in done.stdout) == (0, True)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(shell, capsys, name):
    with pytest.raises(SystemExit, match="0"):
        shell(*name.split(), "--help")
    assert "--json" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("train nowhere", "nowhere: no such file"),
        ("train DATA --fusion ad", "Did you mean add"),
        ("train DATA --encoding hah", "Did you mean hha"),
        ("train DATA --preset slow", "quick, full"),
        ("train DATA --epochs many", "--epochs: 'many'"),
        ("train DATA --epochs 0", "--epochs: '0'"),
        ("train DATA --epoch 3", "Did you mean --epochs"),
        ("train DATA --device tpu", "--device"),
        ("train DATA --depth nowhere", "--depth"),
        ("train DATA --camera nowhere.json", "--camera"),
        ("train DATA --depth-unit m", "absurd"),
        ("train DATA --split train", "also trained on"),
        ("train DATA/images", "no labelled objects"),
        ("compare DATA --study cetinkaya", "Did you mean cetinkaya-2022"),
        ("compare DATA --fusion none", "compared with"),
        ("evaluate nowhere DATA", "nowhere: no such run"),
        ("evaluate nowhere.json DATA", "nowhere.json: no such file"),
        ("predict DATA DATA", "no finished run"),
        ("predict", "required: MODEL"),
        ("trian", "invalid choice"),
    ],
)
def test_a_mistake_gives_one_message(shell, scenes, arguments, words):
    code, out, err = shell(*arguments.replace("DATA", str(scenes)).split())
    assert (code, out, len(err.splitlines())) == (1, "", 1)
    assert words in err


def test_broken_json_names_its_file(shell, data):
    (data / "val.json").write_text((data / "val.json").read_text()[:-40])
    code, _, err = shell("train", data)
    assert code == 1
    assert f"{data / 'val.json'}: not readable" in err


def test_train_and_evaluate_print_the_same_scores(shell, scenes, quick):
    _, trained, _ = shell("train", scenes, "--json", **quick)
    _, scored, _ = shell("evaluate", trained["run"], scenes, "--json")
    assert scored.items() <= trained.items()
    assert "VOC AP" in shell("evaluate", trained["run"], scenes)[1]
    assert "trainable" in shell("train", scenes, "--dry-run")[1]


def test_python_names_a_misspelt_option(scenes):
    with pytest.raises(rgbdet.RgbdetError, match="Did you mean epochs"):
        rgbdet.train(scenes, epoch=3)
