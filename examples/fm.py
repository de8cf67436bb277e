"""An FM receiver, from a dongle's uint8 recording to a WAV file, in blocks of 4096 samples.

Plots the band, and the audio's spectrum beside its difference from double precision.
"""

import argparse
import tempfile
import wave
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io.wavfile
import scipy.signal

import sipblas

RATE, CHANNEL_RATE, AUDIO_RATE = 2_400_000, 240_000, 48_000
STATION, DEVIATION = 300_000, 75_000
CHANNEL_TAPS = scipy.signal.firwin(121, 110_000, fs=RATE)
# Their gain turns radians per sample into a share of the full deviation.
AUDIO_TAPS = (
    scipy.signal.firwin(81, 15_000, fs=CHANNEL_RATE) * CHANNEL_RATE / (2 * np.pi * DEVIATION)
)
# The transmitter lifts the treble with a time constant of 50 us, and this undoes it.
DE_EMPHASIS = scipy.signal.tf2sos(*scipy.signal.bilinear([1], [50e-6, 1], AUDIO_RATE))


def receive(
    recording: np.ndarray, block: int = 4096, dtype: Any = np.complex64
) -> Iterator[np.ndarray]:
    channel = sipblas.signal.Filter(CHANNEL_TAPS, down=RATE // CHANNEL_RATE)
    audio = sipblas.signal.Filter(AUDIO_TAPS, down=CHANNEL_RATE // AUDIO_RATE)
    shift, last, delays = Fraction(-STATION, RATE), np.ones(1, np.complex64), np.zeros((1, 2))
    for start in range(0, len(recording) // 2, block):
        x = sipblas.from_iq(recording[2 * start : 2 * (start + block)], dtype, offset=127.5)
        sipblas.signal.mix(x, shift, start=start, out=x)
        y = np.concatenate([last, channel(x, dtype=np.complex64)])
        sound = audio(sipblas.angle(sipblas.mul(y[1:], y[:-1], conj=True)))
        sound, delays = sipblas.signal.sosfilt(DE_EMPHASIS, sound, zi=delays)
        last = y[-1:]
        yield sound


def write_wav(path: Path, blocks: Iterator[np.ndarray]) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, AUDIO_RATE, 0, "NONE", ""))
        for sound in blocks:
            file.writeframesraw((sound * 32768).round().clip(-32768, 32767).astype(np.int16))


def receive_in_scipy(recording: np.ndarray) -> np.ndarray:
    """The same in double precision, and all at once."""
    x = (recording - 127.5).view(complex) * np.exp(
        -2j * np.pi * STATION / RATE * np.arange(len(recording) // 2)
    )
    y = scipy.signal.upfirdn(CHANNEL_TAPS, x, down=RATE // CHANNEL_RATE)
    angles = np.angle(y * np.append(1, y[:-1]).conj())
    audio = scipy.signal.upfirdn(AUDIO_TAPS, angles, down=CHANNEL_RATE // AUDIO_RATE)
    return scipy.signal.sosfilt(DE_EMPHASIS, audio[: -(-len(x) * AUDIO_RATE // RATE)])


def broadcast(rng: np.random.Generator, seconds: float) -> np.ndarray:
    """A chord on the wanted station, beside a stronger one."""
    time = np.arange(int(seconds * RATE)) / RATE
    x = rng.normal(0, 0.01, 2 * len(time)).view(complex)
    for carrier, amplitude, tones in [(STATION, 0.2, (440, 554, 659)), (-500_000, 0.6, (3000,))]:
        phase = sum(DEVIATION / tone * np.sin(2 * np.pi * tone * time) for tone in tones)
        x += amplitude * np.exp(1j * (2 * np.pi * carrier * time + phase / len(tones)))
    return sipblas.to_iq(x, np.uint8, offset=127.5)


def main() -> None:
    from matplotlib.figure import Figure

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "plot", nargs="?", default="fm.png", help="the image; the WAV goes beside it"
    )
    path = Path(parser.parse_args().plot)

    with tempfile.NamedTemporaryFile() as file:
        broadcast(np.random.default_rng(0), seconds=2).tofile(file.name)
        recording = np.memmap(file, np.uint8, "r")
    write_wav(path.with_suffix(".wav"), receive(recording))
    audio = scipy.io.wavfile.read(path.with_suffix(".wav"))[1] / 32768
    exact = receive_in_scipy(recording)
    error = np.linalg.norm(audio - exact) / np.linalg.norm(exact)
    print(f"{len(audio)} samples of audio, within {error:.1e} of double precision")
    assert error < 1e-3

    figure = Figure((10, 4.5), layout="constrained")
    band, sound = figure.subplots(1, 2)
    opening = sipblas.from_iq(recording[: 1 << 19], offset=127.5)
    band.psd(opening, NFFT=1024, Fs=RATE / 1e3)
    band.set(title="The recording", xlabel="kHz")
    sound.psd(audio, NFFT=4096, Fs=AUDIO_RATE / 1e3, label="the WAV file")
    sound.psd(
        audio - exact, NFFT=4096, Fs=AUDIO_RATE / 1e3, label="its difference from double precision"
    )
    sound.set(title="The audio", xlabel="kHz", xlim=(0, 4))
    sound.legend()
    figure.savefig(path)
    print(f"Wrote {path} and {path.with_suffix('.wav')}.")


if __name__ == "__main__":
    main()
