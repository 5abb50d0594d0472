"""Wake at "yes". sensor.py defines `sensor`: a 16-bit Microphone at 16 kHz."""

from sensor import sensor

from midge_device.decoder import Decoder

with Decoder("wake.midge", sensor) as decoder:
    samples = 0
    while True:
        decoder.decide()  # returns every 100 ms
        samples += decoder.capture.hop
        if decoder.label == "yes":
            print(f"yes at {samples / sensor.rate:.1f} s")
