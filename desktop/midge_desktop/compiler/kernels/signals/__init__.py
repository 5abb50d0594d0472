"""Kernels of the front-end layers. All work in float32 on (frames, channels)."""

from . import filters, images, spectra, summaries, vibration

KERNELS = {
    "Biquad": filters.biquad,
    "Crop": images.crop,
    "Decimate": filters.decimate,
    "EMGFeatures": summaries.emg_features,
    "Frame": filters.frame,
    "MovingAverage": filters.moving_average,
    "Resizing": images.resizing,
    "ShortTime": spectra.short_time,
    "Standardize": summaries.standardize,
    "VibrationFingerprint": vibration.fingerprint,
    "WindowStatistics": summaries.window_statistics,
}
