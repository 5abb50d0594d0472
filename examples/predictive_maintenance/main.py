"""Learn what this machine is like while it is healthy, then watch it.

To check only now and then, sleep between `with` blocks: the monitor remembers its last results.
"""

from sensor import sensor

from midge_device.monitor import Monitor

with Monitor("machine.midge", sensor) as monitor:
    if not monitor.commissioned:  # once: the baseline outlives resets and new models
        monitor.commission()
        print("commissioned")
    while True:
        monitor.check()
        if monitor.alarm:
            print(f"ALARM: {monitor.label}")
        else:
            print(f"no alarm; {monitor.scores[monitor.rest]:.2f} healthy")
