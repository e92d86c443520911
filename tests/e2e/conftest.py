import os
import signal

# nohup and background jobs leave these ignored, which weft and the JVMs that the tests start would inherit and honour.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.SIG_DFL)

# With the developer's own settings, a daemon or a JVM that a test starts would export to a real server.
for name in [name for name in os.environ if name.startswith("OTEL_")]:
    del os.environ[name]
