"""Public recordings through a SIMULATED chip, its driver, record, train, deploy and live use."""

import io
import tarfile

import numpy as np
import pytest
from scipy.io import loadmat
from scipy.signal import resample_poly

from midge_desktop import load, sensing
from midge_desktop.recording import simulated

GESTURES = "rest", "radial", "flex", "ulnar", "extend", "close", "open"
# Everything that a model is fed goes to a file too, for the desktop to decide on.
LOGGING = """
    log, read = open("heard", "wb"), listener.capture.read
    def logged(block):
        sound = read(block)
        assert sound
        log.write(block)
        return sound
    listener.capture.read = logged
    """


def members(archive, wanted):
    with tarfile.open(archive, "r|xz") as tar:
        return {each.name: tar.extractfile(each).read() for each in tar if wanted(each.name)}


@pytest.fixture
def wire(native_board, tmp_path):
    """Gives the board a simulated chip that replays these signals."""

    def wire(chip, signals, settings=None):
        simulated.equip(tmp_path / "files", chip, signals, settings, real_time=False)
        for name in "sensor.py", "replay.f32":
            native_board.put(name, (tmp_path / "files" / name).read_bytes())
        native_board.reset()

    return wire


@pytest.fixture
def on_board(native_board, midge_command):
    def run(*words):
        with native_board.released() as port:
            report = midge_command(*words, "--port", port)
        assert isinstance(report, dict), report
        return report

    return run


def test_emg_from_electrodes_to_a_new_wearers_intent(
    reference, native_board, wire, on_board, midge_command, tmp_path
):
    files = members(
        reference("data/emg_myo_armband/myo_armband.tar.xz"),
        lambda name: (
            name.endswith(".dat")
            and ("EvaluationDataset/Male0/" in name or "EvaluationDataset/Female0/" in name)
        ),
    )

    def wear(person, session, cycles):
        """The armband's 200 Hz counts, at 500 Hz, in volts on an electrode's offset."""
        signals = {}
        for index, label in enumerate(GESTURES):
            names = [f"{person}/{session}/classe_{7 * cycle + index}.dat" for cycle in cycles]
            data = b"".join(files[name] for name in files if name.endswith(tuple(names)))
            counts = np.frombuffer(data, "<i2").reshape(-1, 8).astype(float)
            signals[label] = resample_poly(counts, 5, 2) * 8e-6 + 0.02
        wire("ads1298", signals, {"rate": 500})

    data, model, link = tmp_path / "data", tmp_path / "hand.midge", native_board
    wear("Male0", "training0", [0])
    on_board("record", data, *GESTURES, "--seconds=2.5", "--prepare=0")
    assert midge_command("train", data, "-o", model, "--epochs=40")["validation"]["accuracy"] > 0.8
    on_board("deploy", model, "--learn")

    def decode():
        wear("Female0", "Test0", [0])
        link.run("""
            from sensor import cue, sensor
            from midge_device.decoder import Decoder
            listener, said = Decoder("hand.midge", sensor), []
            """)
        link.run(LOGGING)
        link.run(
            """
            with listener:
                for gesture in gestures:
                    cue(gesture)
                    said += [(listener.decide(), listener.speed) for _ in range(30)]
            log.close()
            """,
            timeout=300,
            gestures=GESTURES,
        )
        return np.array(link.eval("said")).T[:, 3:]  # the first three hops only fill the window

    def settled_accuracy(index):
        labels = np.array(load(model).labels)[np.r_[0, 0, 0, index]].reshape(7, 30)
        return (labels[:, 8:].T == GESTURES).mean()

    wear("Female0", "training0", [0])
    link.run(
        """
        from sensor import sensor
        from midge_device.decoder import Decoder
        from midge_device.personal import Session
        decoder = Decoder("hand.midge", sensor)
        kept = Session(decoder.model, sensor, seconds=3, prepare=0, observer=decoder).calibrate()
        """,
        timeout=300,
    )
    assert link.eval("kept")
    index, speed = decode()
    heard = np.frombuffer(link.get("heard"), "<i4").reshape(-1, 8)
    before = settled_accuracy(sensing.replay(load(model), heard).index)
    assert settled_accuracy(index) > max(before, 0.8)

    levels = link.eval("list(listener.levels)")
    on_board("pull", "hand", "-o", tmp_path / "pulled.midge")
    pulled = load(tmp_path / "pulled.midge")
    assert levels != load(model).settings["decision"]["levels"]
    pulled.settings["decision"]["levels"] = levels
    expected = sensing.replay(pulled, heard)
    assert index.tolist() == expected.index.tolist()
    assert np.abs(speed - expected.speed).max() <= 1


def test_bearings_from_vibration_to_an_alarm_at_another_load(
    reference, native_board, wire, on_board, midge_command, tmp_path
):
    records = {"healthy": (97, 97), "inner race": (105, 106), "outer race": (130, 131)}
    names = {f"{number}.mat" for pair in records.values() for number in pair}
    found = members(
        reference("data/cwru_bearing/cwru.tar.xz"), lambda name: name.split("/")[-1] in names
    )
    files = {name.split("/")[-1]: content for name, content in found.items()}

    def mount(load_hp):
        """The one healthy record, at 48 kHz, is cut in two by time."""
        signals = {}
        for label, numbers in records.items():
            number = numbers[load_hp]
            g = loadmat(io.BytesIO(files[f"{number}.mat"]))[f"X{number:03}_DE_time"]
            if label == "healthy":
                g = np.array_split(resample_poly(g, 1, 4), 2)[load_hp]
            signals[label] = resample_poly(g[:30_000], 20, 9)
        wire("iis3dwb", signals)

    data, path, link = tmp_path / "data", tmp_path / "motor.midge", native_board
    mount(0)
    on_board("record", data, *records, "--seconds=1.6", "--repeat=1", "--prepare=0")
    midge_command("train", data, "-o", path, "--debounce=2")
    on_board("deploy", path)
    mount(1)
    link.run("""
        from sensor import cue, sensor
        from midge_device.monitor import Monitor
        listener, said = Monitor("motor.midge", sensor), []
        """)
    link.run(LOGGING)
    link.run(
        """
        cue("healthy")
        with listener: listener.commission(1)
        for state in states:
            cue(state)
            with listener: said.append((listener.check(), list(listener.scores)))
        log.close()
        """,
        timeout=600,
        states=["healthy", "inner race", "inner race", "outer race"],
    )
    model, (index, scores) = load(path), zip(*link.eval("said"), strict=True)
    assert [model.labels[n] for n in index] == ["healthy", "healthy", "inner race", "outer race"]
    heard = np.frombuffer(link.get("heard"), "<i2").reshape(5, -1, 1)
    model = sensing.commissioned(model, heard[:1].reshape(-1, 1))
    expected = sensing.replay(model, heard[1:].reshape(-1, 1))
    assert list(index) == expected.index.tolist()
    np.testing.assert_allclose(scores, expected.scores, atol=2e-3)
